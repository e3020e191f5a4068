"""`tod data check`: the statistics of a corpus, and the problems in it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

from tod_cli.core.belief_state import Edit, State
from tod_cli.core.dialogue import Dialogue, normalize_dialogue_id
from tod_cli.data.corpus import Corpus
from tod_cli.data.formats.multiwoz_release import MultiWozRelease
from tod_cli.data.preprocessing.label_normalization import (
    align_keys_with_schema,
    select_first_spellings,
)
from tod_cli.data.splits import UNSPLIT
from tod_cli.kb.knowledge_base import KnowledgeBase


class Statistics(msgspec.Struct):
    """The counts of one partition. The encoded names are the keys of `--json`."""

    dialogue_count: int = msgspec.field(default=0, name="dialogues")
    turn_count: int = msgspec.field(default=0, name="turns")
    labeled_turn_count: int = msgspec.field(default=0, name="labelled")
    # The number of edits of each operation, and of dialogues in each domain.
    edit_counts: Counter[str] = msgspec.field(default_factory=Counter, name="edits")
    domain_counts: Counter[str] = msgspec.field(default_factory=Counter, name="domains")


class Problem(msgspec.Struct):
    """A defect that occurs `count` times. The encoded names are the keys of `--json`."""

    kind: str
    description: str = msgspec.field(name="what")
    first_location: str = msgspec.field(name="first")
    count: int = 0


class CorpusValidator:
    """An accumulator of the statistics and problems of dialogues, checked against `kb`."""

    def __init__(self, kb: KnowledgeBase) -> None:
        self.partitions: dict[str, Statistics] = {}
        self._kb = kb
        self._schema_keys = set(kb.schema.get_state_keys())
        self._problems: dict[tuple[str, str], Problem] = {}
        self._partition_by_fingerprint: dict[bytes, str] = {}
        self._partition_by_id: dict[tuple[str, str], str] = {}  # keyed by split and id

    @property
    def problems(self) -> list[Problem]:
        """The problems by kind, and the most frequent first within a kind."""
        return sorted(self._problems.values(), key=lambda problem: (problem.kind, -problem.count))

    def to_dict(self) -> dict[str, Any]:
        """Return the report that `--json` prints."""
        return {
            "parts": msgspec.to_builtins(self.partitions),
            "problems": msgspec.to_builtins(self.problems),
        }

    def check_dialogues(
        self, partition: str, dialogues: Iterable[Dialogue], split: str = UNSPLIT
    ) -> None:
        """Check `dialogues`, which are in `split`, and count them under the name `partition`."""
        statistics = self.partitions.setdefault(partition, Statistics())
        for dialogue in dialogues:
            dialogue = select_first_spellings(align_keys_with_schema(self._kb.schema, dialogue))
            states = [turn.state for turn in dialogue.turns if turn.state is not None]
            statistics.dialogue_count += 1
            statistics.turn_count += len(dialogue.turns)
            statistics.labeled_turn_count += len(states)
            labeled_keys = set().union(*states)
            statistics.domain_counts.update(sorted({domain for domain, _ in labeled_keys}))
            for turn_index, edit in _iter_edits(dialogue):
                statistics.edit_counts[edit.op] += 1
                self._check_edit(edit, f"{dialogue.id}, turn {turn_index}")
            self._check_duplicates(partition, split, dialogue)

    def check_split_lists(self, release: MultiWozRelease, split: str | None) -> None:
        """Report the bad entries in `release`'s list for `split`, or in all of its lists."""
        for kind, dialogue_id, file in release.iter_split_list_errors(split):
            self._add_problem(kind, dialogue_id, file.name.name)

    def _check_edit(self, edit: Edit, location: str) -> None:
        if edit.new is None:
            return
        slot_name = f"{edit.domain} {edit.slot}"
        if edit.key not in self._schema_keys:
            self._add_problem("unknown slot", slot_name, location)
            return
        value = self._kb.parse_value(*edit.key, edit.new)
        if self._kb.get_validation_error(*edit.key, value):
            self._add_problem("value outside the schema", f"{slot_name} = {edit.new}", location)

    def _check_duplicates(self, partition: str, split: str, dialogue: Dialogue) -> None:
        """Report a repeated dialogue or id. An id may repeat across splits, as SGD's do."""
        id_key = (split, normalize_dialogue_id(dialogue.id))
        previous_partition = self._partition_by_id.get(id_key)
        self._partition_by_id[id_key] = partition
        if previous_partition == partition:
            self._add_problem("duplicate id", dialogue.id, partition)
        fingerprint = dialogue.compute_fingerprint()
        first_partition = self._partition_by_fingerprint.setdefault(fingerprint, partition)
        if first_partition != partition and dialogue.turns:
            description = f"the same dialogue in {first_partition} and {partition}"
            self._add_problem("overlap", description, dialogue.id)
        elif previous_partition not in (None, partition):
            description = f"the same id in {previous_partition} and {partition}"
            self._add_problem("duplicate id", description, dialogue.id)

    def _add_problem(self, kind: str, description: str, location: str) -> None:
        problem = self._problems.setdefault(
            (kind, description), Problem(kind, description, location)
        )
        problem.count += 1


def validate_corpora(
    corpora: Sequence[Corpus], kb: KnowledgeBase, split: str | None = None
) -> CorpusValidator:
    """Check `split`, or else every split, of each of `corpora` against `kb` and each other."""
    validator = CorpusValidator(kb)
    has_unique_names = len({corpus.path.name for corpus in corpora}) == len(corpora)
    for corpus in corpora:
        corpus_name = corpus.path.name if has_unique_names else str(corpus.path)
        for split_name, dialogues in corpus.iter_partitions(split):
            if corpus.splits and len(corpora) == 1:
                partition = split_name
            elif len(corpus.splits) > 1:
                partition = f"{corpus_name} {split_name}"
            else:
                partition = corpus_name
            validator.check_dialogues(partition, dialogues, split_name)
        if isinstance(corpus.reader, MultiWozRelease):
            validator.check_split_lists(corpus.reader, split)
    return validator


def _iter_edits(dialogue: Dialogue) -> Iterator[tuple[int, Edit]]:
    """Yield each edit between consecutive labels of `dialogue`, with its turn index."""
    previous_state = State()
    for turn_index, turn in enumerate(dialogue.turns):
        if turn.state is None:
            continue
        for edit in previous_state.compute_edits(turn.state):
            yield turn_index, edit
        previous_state = turn.state
