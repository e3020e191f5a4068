"""Assembly of a run's dataset: corpus examples, synthetic examples and validation sets."""

import itertools
import logging
import random
import zlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from tod_cli.core.architectures import DEFAULT_ARCHITECTURE, import_model_class
from tod_cli.core.belief_state import SlotKey
from tod_cli.core.dialogue import Dialogue, Turn
from tod_cli.core.errors import TodError, format_suggestion
from tod_cli.core.schema import Domain, Slot, SlotRole
from tod_cli.data.corpus import Corpus, open_corpus
from tod_cli.data.preprocessing.active_domain import add_active_domains
from tod_cli.data.preprocessing.delexicalization import add_response_templates
from tod_cli.data.preprocessing.gazetteer import Gazetteer
from tod_cli.data.preprocessing.label_normalization import (
    align_keys_with_schema,
    normalize_labels,
    select_first_spellings,
)
from tod_cli.data.preprocessing.label_repair import repair_labels
from tod_cli.inference.model_directory import DOMAIN_DIRECTORY, ModelDirectory
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.models.base import Capabilities, ExampleWithGazetteer
from tod_cli.simulation.rollout import generate_dialogues, generate_examples
from tod_cli.training.config import TrainingConfig
from tod_cli.training.data.schema_augmentation import generate_transfer_examples
from tod_cli.training.data.splicing import splice_examples
from tod_cli.training.data.weak_labels import build_corpus_examples

logger = logging.getLogger(__name__)

SYNTHETIC_EXAMPLE_RATIO = 0.4  # synthetic examples in an epoch, for each corpus example
MIN_SYNTHETIC_POOL_SIZE = 4000  # each epoch samples its synthetic examples from this pool
MIN_REPLAY_EXAMPLE_COUNT = 200  # in an epoch; this limits forgetting on a small corpus
MAX_VALIDATION_DIALOGUE_COUNT = 200
_DIALOGUES_PER_HELD_OUT_DIALOGUE = 10  # if the corpus has no dev split


@dataclass(frozen=True, slots=True)
class ValidationSet:
    """The `dialogues` that a model is scored on, and the `kb` that they refer to."""

    name: str
    dialogues: list[Dialogue]
    kb: KnowledgeBase


@dataclass(frozen=True, slots=True)
class TrainingDataset:
    """The training examples and validation sets of a run."""

    examples: list[ExampleWithGazetteer] = field(default_factory=list)
    validation_sets: list[ValidationSet] = field(
        default_factory=list
    )  # the first selects the checkpoint
    fingerprints: set[bytes] = field(default_factory=set)  # of the corpus dialogues in `examples`

    @property
    def checksum(self) -> int:
        """A hash with which a resumed run detects that its data has changed."""
        return zlib.crc32(b"".join(sorted(self.fingerprints)), len(self.examples))


def load_training_knowledge_base(
    config: TrainingConfig, initial_model: ModelDirectory | None
) -> KnowledgeBase:
    """Load the knowledge base to train for.

    Its source is the first that exists of `config.domain`, a corpus's own domain, `initial_model`,
    `config.teacher` and the training labels.
    """
    if config.domain:
        return KnowledgeBase.open(Path(config.domain))
    corpora = [open_corpus(Path(path), config.log_options) for path in config.data]
    for corpus in corpora:
        if corpus.knowledge_base:
            return corpus.knowledge_base
    if initial_model:
        return KnowledgeBase.open(initial_model.path / DOMAIN_DIRECTORY)
    if config.teacher:
        return KnowledgeBase.open(Path(config.teacher) / DOMAIN_DIRECTORY)
    dialogues = itertools.chain.from_iterable(map(Corpus.read_training_dialogues, corpora))
    return _derive_knowledge_base(dialogues)


def build_dataset(
    config: TrainingConfig, kb: KnowledgeBase, seen_slots: Collection[str] | None = None
) -> TrainingDataset:
    """Build the dataset that `config` describes, for the schema of `kb`.

    `seen_slots` are those that the initial model was trained on, or None without such a model.
    """
    capabilities: Capabilities = import_model_class(
        config.arch or DEFAULT_ARCHITECTURE
    ).capabilities
    dataset = TrainingDataset()
    gazetteer = Gazetteer(kb)
    for path in config.data:
        corpus = open_corpus(Path(path), config.log_options)
        _add_corpus(dataset, _CorpusLoader(corpus, gazetteer, config), config, capabilities)
    corpus_examples = list(dataset.examples)
    if config.use_schema_transfer:
        dataset.examples.extend(
            generate_transfer_examples(corpus_examples, config.seed, config.today)
        )
    if config.use_synthetic_data:
        if capabilities.supports_turn_augmentation:
            dataset.examples.extend(splice_examples(corpus_examples, config.seed))
        corpus_weight = sum(example.weight for example, _ in corpus_examples)
        _add_synthetic_data(dataset, gazetteer, config, corpus_weight, seen_slots)
    if not dataset.examples:
        raise TodError("There is nothing to train on. Give DATA, or leave out --no-generated.")
    logger.debug("%d examples, %d from corpora", len(dataset.examples), len(corpus_examples))
    return dataset


class _CorpusLoader:
    """The loader of `corpus` as `config` specifies, for a model of `model_gazetteer`'s schema."""

    def __init__(self, corpus: Corpus, model_gazetteer: Gazetteer, config: TrainingConfig) -> None:
        self.corpus = corpus
        # A corpus is matched against its own tables, whatever domain the model is for.
        corpus_kb = corpus.knowledge_base
        self.gazetteer = Gazetteer(corpus_kb) if corpus_kb else model_gazetteer
        self._schema = model_gazetteer.kb.schema
        self._config = config

    def load_training_dialogues(self) -> list[Dialogue]:
        """Return the preprocessed train split."""
        return self._preprocess_dialogues(self.corpus.read_training_dialogues(), self._config)

    def split_off_validation(
        self, dialogues: list[Dialogue]
    ) -> tuple[list[Dialogue], list[Dialogue]]:
        """Return the training and validation dialogues, given the training `dialogues`.

        Validation uses the dev split, or else a random tenth of the labeled `dialogues`.
        """
        if {"train", "dev"} <= self.corpus.splits:
            return dialogues, self._load_dev_split()
        labeled_dialogues = list(filter(_has_labels, dialogues))
        random.Random(self._config.seed).shuffle(labeled_dialogues)
        count = min(
            len(labeled_dialogues) // _DIALOGUES_PER_HELD_OUT_DIALOGUE,
            MAX_VALIDATION_DIALOGUE_COUNT,
        )
        held_out_dialogues = [labeled_dialogues.pop() for _ in range(count)]
        return labeled_dialogues, held_out_dialogues

    def _load_dev_split(self) -> list[Dialogue]:
        dialogues: Iterable[Dialogue] = (
            align_keys_with_schema(self._schema, dialogue)
            for dialogue in self.corpus.read_dialogues("dev")
        )
        if not self._config.domain:
            # A schema that is derived from the training labels may lack a rare slot of this split.
            dialogues = filter(self._has_only_schema_slots, dialogues)
        config = msgspec.structs.replace(self._config, train_responses=False)
        return self._preprocess_dialogues(
            itertools.islice(dialogues, MAX_VALIDATION_DIALOGUE_COUNT), config
        )

    def _has_only_schema_slots(self, dialogue: Dialogue) -> bool:
        schema_keys = set(self._schema.get_state_keys())
        return all(schema_keys.issuperset(turn.state or ()) for turn in dialogue.turns)

    def _preprocess_dialogues(
        self, dialogues: Iterable[Dialogue], config: TrainingConfig
    ) -> list[Dialogue]:
        model_slot_names = self._schema.get_slot_names()
        corpus_slot_names = self.gazetteer.kb.schema.get_slot_names()
        preprocessed_dialogues = []
        for dialogue in dialogues:
            dialogue = select_first_spellings(align_keys_with_schema(self._schema, dialogue))
            for turn_index, turn in enumerate(dialogue.turns):
                location = f"{self.corpus.path}, dialogue {dialogue.id}, turn {turn_index}"
                _check_labels(turn, model_slot_names, location)
                _check_labels(turn, corpus_slot_names, location)
            dialogue = normalize_labels(dialogue, self.gazetteer.kb, config.today)
            dialogue = add_active_domains(dialogue, self.gazetteer)
            if config.repair_labels:
                dialogue = repair_labels(dialogue, self.gazetteer)
            if config.train_responses:
                dialogue = add_response_templates(dialogue, self.gazetteer)
            preprocessed_dialogues.append(dialogue)
        return preprocessed_dialogues


def _add_corpus(
    dataset: TrainingDataset,
    loader: _CorpusLoader,
    config: TrainingConfig,
    capabilities: Capabilities,
) -> None:
    """Add the examples of `loader` to `dataset`, and a validation set if it has none yet."""
    gazetteer = loader.gazetteer
    dialogues = loader.load_training_dialogues()
    if not dataset.validation_sets:
        dialogues, validation_dialogues = loader.split_off_validation(dialogues)
        if validation_dialogues:
            name = "held-out dialogues" + (", repaired" if config.repair_labels else "")
            dataset.validation_sets.append(ValidationSet(name, validation_dialogues, gazetteer.kb))
    examples = []
    for dialogue in dialogues:
        examples += build_corpus_examples(
            dialogue, gazetteer, label_responses=config.train_responses
        )
        dataset.fingerprints.add(dialogue.compute_fingerprint())
    if not examples:
        raise TodError(
            f"{loader.corpus.path} has no labelled turn to train on. Give its turns a `state`."
        )
    if capabilities.scores_every_slot:
        examples = [replace(example, weight=1.0) for example in examples]
    dataset.examples.extend((example, gazetteer) for example in examples)


def _add_synthetic_data(
    dataset: TrainingDataset,
    gazetteer: Gazetteer,
    config: TrainingConfig,
    corpus_weight: float,
    seen_slots: Collection[str] | None,
) -> None:
    """Add simulated examples to `dataset`, for a corpus of `corpus_weight` examples an epoch."""
    kb = gazetteer.kb
    schema_slots = {" ".join(key) for key in kb.schema.get_state_keys()}
    is_seen_schema = seen_slots is None or schema_slots.issubset(seen_slots)
    examples_per_epoch: float = MIN_SYNTHETIC_POOL_SIZE
    if corpus_weight:
        examples_per_epoch = max(SYNTHETIC_EXAMPLE_RATIO * corpus_weight, MIN_REPLAY_EXAMPLE_COUNT)
    pool_size = max(round(examples_per_epoch), MIN_SYNTHETIC_POOL_SIZE)
    for example in generate_examples(kb, pool_size, config.seed, config.today, is_seen_schema):
        weight = example.weight * examples_per_epoch / pool_size
        dataset.examples.append((replace(example, weight=weight), gazetteer))
    if config.initial_checkpoint or not dataset.validation_sets:
        rollouts = generate_dialogues(kb, config.seed + 1, config.today, is_seen_schema)
        dialogues = [
            dialogue for dialogue, _ in itertools.islice(rollouts, MAX_VALIDATION_DIALOGUE_COUNT)
        ]
        dataset.validation_sets.append(ValidationSet("generated dialogues", dialogues, kb))


def _has_labels(dialogue: Dialogue) -> bool:
    return any(turn.state is not None for turn in dialogue.turns)


def _check_labels(turn: Turn, slot_names: Mapping[str, list[str]], location: str) -> None:
    """Raise a `TodError` at `location` if `turn` has a domain or slot outside `slot_names`."""
    keys = list(turn.state or ())
    domains = [domain for domain, _ in keys]
    if turn.domain:
        domains.append(turn.domain)
    for domain in domains:
        if domain not in slot_names:
            suggestion = format_suggestion(domain, slot_names)
            raise TodError(f'{location}: the schema has no domain "{domain}". {suggestion}')
    for domain, slot in keys:
        if slot not in slot_names[domain]:
            suggestion = format_suggestion(slot, slot_names[domain])
            raise TodError(f'{location}: {domain} has no slot "{slot}". {suggestion}')


def _derive_knowledge_base(dialogues: Iterable[Dialogue]) -> KnowledgeBase:
    """Derive a schema without tables from the labels of `dialogues`.

    A slot that is only ever requested is requestable in each domain of that turn's state.
    """
    roles: dict[SlotKey, SlotRole] = {}
    for turn in itertools.chain.from_iterable(dialogue.turns for dialogue in dialogues):
        for domain, slot in turn.state or ():
            roles[domain, slot] = "search"
            for requested_slot in turn.requests or ():
                roles.setdefault((domain, requested_slot), "tell")
    if not roles:
        raise TodError("The data has no labelled slot to train on. Give its turns a `state`.")
    slots_by_domain: dict[str, dict[str, Slot]] = {}
    for (domain, slot), role in sorted(roles.items()):
        slots_by_domain.setdefault(domain, {})[slot] = Slot(slot, role=role)
    domains = [Domain(name, slots) for name, slots in slots_by_domain.items()]
    return KnowledgeBase.without_tables(domains, "Derived from the training labels.")
