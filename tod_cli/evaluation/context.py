"""The corpus, the domain in use and the systems that a command runs on them."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from tod_cli.core.belief_state import SlotKey
from tod_cli.core.dialogue import Dialogue, normalize_dialogue_id
from tod_cli.core.errors import TodError, format_suggestion
from tod_cli.core.inflection import join_with_conjunction
from tod_cli.data.corpus import Corpus, open_corpus
from tod_cli.data.formats import multiwoz
from tod_cli.data.log_options import DEFAULT_LOG_OPTIONS, LogOptions
from tod_cli.data.preprocessing.label_normalization import align_keys_with_schema
from tod_cli.data.splits import assign_split, get_split
from tod_cli.evaluation.systems import PredictionFileSystem, System
from tod_cli.evaluation.value_matching import MULTIWOZ_SPELLINGS, ValueMatcher
from tod_cli.inference.domain_choice import resolve_knowledge_base
from tod_cli.inference.model_directory import (
    CONFIG_FILE,
    DEFAULT_MODEL_NAME,
    WEIGHTS_FILE,
    ModelDirectory,
)

if TYPE_CHECKING:  # scoring a predictions file must not import the inference runtime
    from tod_cli.inference.protocols import ConversationModel

MAX_LISTED_SLOTS = 4

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class CorpusInventory:
    """What `EvaluationContext.read_dialogues` read, for checks after the corpus is streamed."""

    labeled_slots: set[SlotKey] = field(default_factory=set)
    """The slots in the labels of the selected dialogues."""
    ids_by_split: dict[str | None, set[str]] = field(default_factory=dict)
    """The normalized id of every dialogue, whether or not it was selected."""


class EvaluationContext:
    """The corpus at `path`, with its knowledge base and its rules for matching values.

    The knowledge base is that of the directory `domain`, else the corpus's own, else that of
    `model`. Relative dates count from `today`. With `gold_state`, a model starts each turn from
    the previous label instead of its own prediction.
    """

    def __init__(
        self,
        path: Path,
        model: str = DEFAULT_MODEL_NAME,
        domain: Path | None = None,
        today: date | None = None,
        *,
        gold_state: bool = False,
        log_options: LogOptions = DEFAULT_LOG_OPTIONS,
    ) -> None:
        self.corpus: Corpus = open_corpus(path, log_options)
        self.model_name = model
        self.today = today
        self.gold_state = gold_state
        self.kb = resolve_knowledge_base(domain, self.corpus, model)
        self._uses_model_domain = not (domain or self.corpus.knowledge_base)
        self._schema_slots = set(self.kb.schema.get_state_keys())
        self.is_multiwoz = multiwoz.get_slot_keys() == self._schema_slots
        self.matcher = ValueMatcher(MULTIWOZ_SPELLINGS if self.is_multiwoz else None)
        self._trained_slots_by_model: dict[str, set[SlotKey]] = {}
        self._prediction_files: list[PredictionFileSystem] = []
        self._is_model_ignored = False
        logger.debug(
            "is_multiwoz=%s uses_model_domain=%s", self.is_multiwoz, self._uses_model_domain
        )

    @property
    def can_score_responses(self) -> bool:
        """Whether the tables are the corpus's, which delexicalizing its responses requires."""
        return bool(self.kb.tables) and not self._uses_model_domain

    def read_dialogues(
        self,
        split: str | None,
        ids: Sequence[str] = (),
        *,
        inventory: CorpusInventory | None = None,
    ) -> Iterator[Dialogue]:
        """Yield the dialogues of `split`, or only those with `ids`, recording them in `inventory`.

        If the corpus has several splits, each dialogue names its own, because ids may repeat.
        """
        inventory = inventory or CorpusInventory()
        requested_ids = set(map(normalize_dialogue_id, ids))
        corpus_ids = []
        for source_dialogue in self.corpus.read_dialogues(split):
            dialogue = source_dialogue
            if split and len(self.corpus.splits) > 1:
                dialogue = assign_split(dialogue, split)
            dialogue_id = normalize_dialogue_id(dialogue.id)
            corpus_ids.append(dialogue_id)
            inventory.ids_by_split.setdefault(get_split(dialogue), set()).add(dialogue_id)
            if not requested_ids or dialogue_id in requested_ids:
                dialogue = align_keys_with_schema(self.kb.schema, dialogue)
                inventory.labeled_slots |= dialogue.get_labeled_slots()
                yield dialogue
        self._check_ids_exist(ids, dict.fromkeys(corpus_ids))

    def load_model(
        self, name: str, *, batch_mode: bool = True
    ) -> tuple[ModelDirectory, ConversationModel]:
        """Load the model `name` on this knowledge base. `batch_mode` optimizes for throughput."""
        from tod_cli.inference.loading import load_model

        model_directory = ModelDirectory.open(name)
        self._trained_slots_by_model[name] = model_directory.read_slot_keys()
        return model_directory, load_model(model_directory, self.kb, batch_mode=batch_mode)

    def build_systems(
        self, predictions: Path | None, against: str | None, *, replies: bool
    ) -> list[System]:
        """Return the system under test, followed by the baseline `against` if there is one.

        The first is the file `predictions`, else the model. `against` is a model or a predictions
        file. Models generate responses only with `replies`.
        """
        if predictions and self.gold_state:
            raise TodError("--gold-state is for a model. Leave it out with --predictions.")
        if predictions:
            self._is_model_ignored = self.model_name not in (DEFAULT_MODEL_NAME, against)
            systems = [self._build_file_system(predictions)]
        else:
            systems = [self._build_model_system(self.model_name, generate_responses=replies)]
        if not against:
            return systems
        if against == DEFAULT_MODEL_NAME or (Path(against) / CONFIG_FILE).exists():
            return [*systems, self._build_model_system(against, generate_responses=replies)]
        return [*systems, self._build_file_system(Path(against))]

    def check_slot_coverage(self, inventory: CorpusInventory, source: str) -> None:
        """Refuse the corpus `source` if the model can predict no labeled slot of `inventory`."""
        unknown_slots = self._find_unknown_slots(inventory)
        if unknown_slots and unknown_slots == inventory.labeled_slots:
            raise TodError(
                f"The model knows no slot of {source}. {_describe_unknown_slots(unknown_slots)}"
            )

    def collect_warnings(self, inventory: CorpusInventory) -> list[str]:
        """Return a message for each mismatch between the systems and the corpus in `inventory`."""
        warnings = []
        unknown_slots = self._find_unknown_slots(inventory)
        if unknown_slots:
            warnings.append(_describe_unknown_slots(unknown_slots))
        for model_name, trained_slots in self._trained_slots_by_model.items():
            if untrained_slots := inventory.labeled_slots - unknown_slots - trained_slots:
                warnings.append(
                    f"The model {model_name} was not trained on {_format_slots(untrained_slots)}. "
                    "Fine-tune it with `tod train`."
                )
        if self._is_model_ignored:
            warnings.append(
                f"--predictions replace --model. To compare, add --against {self.model_name}."
            )
        return warnings + self.describe_unmatched_ids(inventory)

    def describe_unmatched_ids(self, inventory: CorpusInventory) -> list[str]:
        """Return a message for each predictions file with ids that are not in `inventory`."""
        messages = []
        for system in self._prediction_files:
            messages += system.describe_unmatched_ids(inventory.ids_by_split)
        return messages

    def _check_ids_exist(self, requested_ids: Sequence[str], corpus_ids: Collection[str]) -> None:
        for requested_id in requested_ids:
            normalized_id = normalize_dialogue_id(requested_id)
            if normalized_id in corpus_ids:
                continue
            remedy = format_suggestion(normalized_id, corpus_ids) if corpus_ids else "It is empty."
            raise TodError(f'{self.corpus.path} has no dialogue "{requested_id}". {remedy}')

    def _build_file_system(self, path: Path) -> System:
        system = PredictionFileSystem(path, self.kb.schema, is_multiwoz=self.is_multiwoz)
        self._prediction_files.append(system)
        return system

    def _build_model_system(self, name: str, *, generate_responses: bool) -> System:
        from tod_cli.dialogue.batch_runner import BatchDialogueRunner
        from tod_cli.evaluation.model_system import ModelSystem

        model_directory, model = self.load_model(name)
        runner = BatchDialogueRunner(
            model, self.today, use_gold_state=self.gold_state, generate_responses=generate_responses
        )
        signature = f"model:{model_directory.config.checksums[WEIGHTS_FILE]:08x}"
        return ModelSystem(Path(name).name or name, signature, runner)

    def _find_unknown_slots(self, inventory: CorpusInventory) -> set[SlotKey]:
        """Return the labeled slots that the schema lacks, if any model is loaded."""
        if not self._trained_slots_by_model:
            return set()
        return inventory.labeled_slots - self._schema_slots


def _describe_unknown_slots(keys: set[SlotKey]) -> str:
    return (
        f"The labels have slots that the domain in use lacks: {_format_slots(keys)}. "
        "Give --domain a directory that has them, or --model one that was trained on them."
    )


def _format_slots(keys: set[SlotKey]) -> str:
    names = [" ".join(key) for key in sorted(keys)]
    if len(names) > MAX_LISTED_SLOTS:
        listed_count = MAX_LISTED_SLOTS - 1
        names = [*names[:listed_count], f"{len(names) - listed_count} more"]
    return join_with_conjunction(names)
