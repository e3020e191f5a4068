"""Loading a model directory as a `ConversationModel`."""

import logging
import re
from collections.abc import Sequence
from datetime import date
from functools import cached_property, partial
from pathlib import Path

from tokenizers import Tokenizer

from tod_cli.core.architectures import MINTL, import_model_class
from tod_cli.core.text_normalization import fold_to_ascii
from tod_cli.core.tracker_io import DialogueContext
from tod_cli.inference.composite import CompositeModel
from tod_cli.inference.mintl.predictor import MinTLPredictor
from tod_cli.inference.model_directory import DEFAULT_MODEL_NAME, DOMAIN_DIRECTORY, ModelDirectory
from tod_cli.inference.postprocessing import POSTPROCESSORS, Postprocessor
from tod_cli.inference.protocols import (
    ActPrediction,
    ConversationModel,
    ResponseDecoderInput,
    StateTracker,
    TurnEncoding,
)
from tod_cli.inference.windows import UtteranceWindows, WindowedTracker
from tod_cli.kb.knowledge_base import KnowledgeBase

logger = logging.getLogger(__name__)

MAX_SLOT_TRACKER_TOKENS = 100  # of an utterance; BERT-pair's limit, which is the lowest

# The architectures that run from exported ONNX graphs, without torch.
_ONNX_PREDICTORS = {MINTL: MinTLPredictor}


def open_model(name: str, domain: Path | None = None) -> ConversationModel:
    """Load the model directory `name`, or `default`, for its own domain or for `domain`."""
    directory = ModelDirectory.open(name)
    return load_model(directory, KnowledgeBase.open(domain or directory.path / DOMAIN_DIRECTORY))


def load_model(
    directory: ModelDirectory,
    kb: KnowledgeBase,
    *,
    batch_mode: bool = False,
    postprocessors: Sequence[Postprocessor] = POSTPROCESSORS,
) -> ConversationModel:
    """Load the model in `directory` for `kb`, with the given `postprocessors`.

    `batch_mode` optimizes for throughput on a corpus instead of the latency of one turn.
    """
    config = directory.config
    logger.debug("Loading %s: arch=%s format=%d", directory.path, config.arch, config.format)
    predictor_class = _ONNX_PREDICTORS.get(config.arch)
    if predictor_class is None:
        tracker = _load_torch_tracker(directory, kb, postprocessors)
        return add_default_response_model(tracker, batch_mode=batch_mode)
    predictor = predictor_class.load(
        directory, kb, batch_mode=batch_mode, postprocessors=postprocessors
    )
    if config.response_token_ids:
        return predictor
    return add_default_response_model(predictor, batch_mode=batch_mode)


def add_default_response_model(
    tracker: StateTracker, *, batch_mode: bool = False
) -> ConversationModel:
    """Combine any `tracker` with the default model's acts and responses."""
    default_model = _LazyDefaultModel(tracker.kb, batch_mode=batch_mode)
    return CompositeModel(tracker, default_model, default_model)


class _LazyDefaultModel:
    """The default model as an `ActClassifier` and a `ResponseGenerator`, loaded on first use."""

    def __init__(self, kb: KnowledgeBase, *, batch_mode: bool) -> None:
        self._kb = kb
        self._batch_mode = batch_mode

    def classify_acts(
        self, contexts: Sequence[DialogueContext], today: date
    ) -> list[ActPrediction]:
        return self._predictor.classify_acts(contexts, today)

    def generate_templates(
        self, encodings: Sequence[TurnEncoding], decoder_inputs: Sequence[ResponseDecoderInput]
    ) -> list[str]:
        return self._predictor.generate_templates(encodings, decoder_inputs)

    @cached_property
    def _predictor(self) -> MinTLPredictor:
        logger.debug("Loading the default model for acts and responses")
        directory = ModelDirectory.open(DEFAULT_MODEL_NAME)
        return MinTLPredictor.load(directory, self._kb, batch_mode=self._batch_mode)


def _load_torch_tracker(
    directory: ModelDirectory, kb: KnowledgeBase, postprocessors: Sequence[Postprocessor]
) -> StateTracker:
    model = import_model_class(directory.config.arch).from_directory(directory)
    count_tokens = partial(_count_subword_tokens, directory.load_tokenizer())
    windows = UtteranceWindows(count_tokens, MAX_SLOT_TRACKER_TOKENS, kb, postprocessors)
    return WindowedTracker(model.build_tracker(kb, postprocessors), windows)


def _count_subword_tokens(tokenizer: Tokenizer, text: str) -> int:
    words = re.findall(r"\w+|\S", fold_to_ascii(text))
    encoding = tokenizer.encode(words, is_pretokenized=True, add_special_tokens=False)
    return max(len(encoding.ids), len(text.split()))
