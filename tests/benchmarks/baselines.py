"""T5 as transformers and CTranslate2 run it, on a workload that was recorded from tod."""

import importlib.util
import tempfile
from collections.abc import Sequence

import torch
import transformers

from tests.benchmarks.workload import TurnWorkload
from tod_cli.inference.mintl.tokenizer import MinTLTokenizer, SpecialToken
from tod_cli.models.mintl.backbone import SPECIAL_TOKEN_SOURCES

type Tokens = list[str]

THREAD_COUNT = 2
LEARNING_RATE = 1e-4
PAD_TOKEN_ID = 0
IGNORE_INDEX = -100
TRACKING_BATCH_SIZE = 32


def configure_libraries() -> None:
    """Silence transformers, and limit torch to `THREAD_COUNT` threads."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(THREAD_COUNT)


def has_ctranslate2() -> bool:
    """Return whether CTranslate2, which only the `bench` extra installs, can be imported."""
    return importlib.util.find_spec("ctranslate2") is not None


def convert_ids_to_tokens(token_ids: Sequence[int], vocabulary: MinTLTokenizer) -> Tokens:
    """Return the T5 tokens of `token_ids`, so that a baseline gets the same sequence as tod."""
    tokens = []
    for token_id in token_ids:
        if token_id < len(SpecialToken):
            tokens.append(SPECIAL_TOKEN_SOURCES[token_id])
        else:
            tokens.append(vocabulary.tokenizer.id_to_token(token_id) or "")
    return tokens


class TransformersBaseline:
    """A T5 checkpoint in float32."""

    def __init__(self, backbone: str, vocabulary: MinTLTokenizer) -> None:
        """Load `backbone`, for workloads whose token ids are those of `vocabulary`."""
        self.model = transformers.T5ForConditionalGeneration.from_pretrained(backbone).eval()
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(backbone)
        self._vocabulary = vocabulary

    def encode_sequence(self, token_ids: Sequence[int]) -> torch.Tensor:
        """Return tod's `token_ids` as a tensor of the backbone's ids."""
        tokens = convert_ids_to_tokens(token_ids, self._vocabulary)
        return torch.tensor(self._tokenizer.convert_tokens_to_ids(tokens))

    def run_turn(self, workload: TurnWorkload) -> None:
        """Generate once for each output of `workload`, as MinTL's reference code does."""
        input_ids = self.encode_sequence(workload.input_ids)[None]
        for length in workload.output_lengths:
            self.model.generate(input_ids, min_new_tokens=length, max_new_tokens=length)


class TransformersTrainer:
    """The standard training loop: float32, with dropout and padding."""

    def __init__(
        self, baseline: TransformersBaseline, input_length: int, label_length: int
    ) -> None:
        """Train `baseline` on batches padded to at least `input_length` and `label_length`."""
        self._baseline = baseline
        self._input_length = input_length
        self._label_length = label_length
        self._optimizer = torch.optim.AdamW(baseline.model.train().parameters(), LEARNING_RATE)

    def run_training_step(
        self, inputs: Sequence[Sequence[int]], targets: Sequence[Sequence[int]]
    ) -> None:
        """Update the weights on one batch of token ids, `inputs` and `targets`."""
        input_ids = self._pad_batch(inputs, PAD_TOKEN_ID, self._input_length)
        labels = self._pad_batch(targets, IGNORE_INDEX, self._label_length)
        output = self._baseline.model(input_ids, input_ids != PAD_TOKEN_ID, labels=labels)
        output.loss.backward()
        self._optimizer.step()
        self._optimizer.zero_grad()

    def _pad_batch(
        self, sequences: Sequence[Sequence[int]], padding_id: int, min_length: int
    ) -> torch.Tensor:
        length = max(min_length, *map(len, sequences))
        batch = torch.full((len(sequences), length), padding_id)
        for index, sequence in enumerate(sequences):
            batch[index, : len(sequence)] = self._baseline.encode_sequence(sequence)
        return batch


class CTranslate2Baseline:
    """A T5 checkpoint converted to int8."""

    def __init__(self, backbone: str, vocabulary: MinTLTokenizer) -> None:
        """Convert `backbone`, for workloads whose token ids are those of `vocabulary`."""
        import ctranslate2

        self._vocabulary = vocabulary
        with tempfile.TemporaryDirectory() as model_directory:
            converter = ctranslate2.converters.TransformersConverter(backbone)
            converter.convert(model_directory, quantization="int8", force=True)
            self._translator = ctranslate2.Translator(
                model_directory, compute_type="int8", intra_threads=THREAD_COUNT
            )

    def run_turn(self, workload: TurnWorkload) -> None:
        """Decode once for each output of `workload`."""
        for length in workload.output_lengths:
            self._decode_batch([workload], length)

    def track_corpus(self, workloads: Sequence[TurnWorkload]) -> None:
        """Decode the first output of each of `workloads`, in batches sorted by length.

        This favors the baseline: a real tracker needs each turn's state for the next turn's input.
        """
        ordered = sorted(workloads, key=lambda turn: (turn.output_lengths[0], len(turn.input_ids)))
        for start in range(0, len(ordered), TRACKING_BATCH_SIZE):
            batch = ordered[start : start + TRACKING_BATCH_SIZE]
            median_length = batch[len(batch) // 2].output_lengths[0]
            self._decode_batch(batch, median_length)

    def _decode_batch(self, batch: Sequence[TurnWorkload], length: int) -> None:
        inputs = [convert_ids_to_tokens(turn.input_ids, self._vocabulary) for turn in batch]
        self._translator.translate_batch(
            inputs, beam_size=1, min_decoding_length=length, max_decoding_length=length
        )
