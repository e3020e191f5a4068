"""`--transfer`: examples that train a model to work from its schema prompt.

Synthetic domains vary the schema. Corpus turns with renamed domains and slots add natural wording,
which the user simulator lacks.
"""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, timedelta

from tod_cli.core.belief_state import Edit, SlotKey, State
from tod_cli.core.dialogue_act import DialogueAct, Intent, TurnPrediction
from tod_cli.core.schema import Domain, Schema, Slot
from tod_cli.core.slot_value import OneOf, SlotValue
from tod_cli.core.text_normalization import fold_to_ascii
from tod_cli.core.tracker_io import TrainingExample
from tod_cli.data.preprocessing.gazetteer import Gazetteer
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.kb.schema_writer import format_schema
from tod_cli.kb.table_io import Row
from tod_cli.models.base import ExampleWithGazetteer
from tod_cli.simulation.rollout import generate_examples
from tod_cli.simulation.synthetic_domains import generate_synthetic_domain
from tod_cli.simulation.synthetic_names import generate_word
from tod_cli.simulation.user_nlg import UserNlg
from tod_cli.training.data.augmentation import replace_edit_value

# The examples of each kind in an epoch, for each corpus example.
SYNTHETIC_DOMAIN_RATIO = 0.25
RENAMED_EXAMPLE_RATIO = 0.1
MIN_CORPUS_WEIGHT = 5000  # a smaller corpus gets as many synthetic domains as one of this size

_POOL_EPOCH_COUNT = 2  # the number of epochs that the examples cover without repetition
_EXAMPLES_PER_SYNTHETIC_DOMAIN = 60
_RENAMERS_PER_DOMAIN = 25
_RESPONSE_PROBABILITY = 0.4  # synthetic responses are repetitive, so most are dropped
_MAX_RENAMED_ROW_COUNT = 120
_DATE_RANGE_DAYS = 365
_BOOKING_RANGE_DAYS = 16
_NAME_SUFFIX_LENGTH = 8  # an utterance with this much of an entity's name mentions it


def generate_transfer_examples(
    corpus_examples: Sequence[ExampleWithGazetteer], seed: int, today: date
) -> Iterator[ExampleWithGazetteer]:
    """Yield examples of synthetic domains, then renamed `corpus_examples`, sampled with `seed`.

    Each is dated within a year after `today`.
    """
    rng = random.Random(f"{seed} transfer")
    corpus_weight = max(sum(example.weight for example, _ in corpus_examples), MIN_CORPUS_WEIGHT)
    example_count = _POOL_EPOCH_COUNT * SYNTHETIC_DOMAIN_RATIO * corpus_weight
    for _ in range(round(example_count / _EXAMPLES_PER_SYNTHETIC_DOMAIN)):
        yield from _generate_synthetic_domain_examples(rng, _sample_date(rng, today))
    yield from _rename_examples(corpus_examples, rng, today)


def _sample_date(rng: random.Random, today: date, range_days: int = _DATE_RANGE_DAYS) -> date:
    return today + timedelta(rng.randrange(range_days))


def _generate_synthetic_domain_examples(
    rng: random.Random, today: date
) -> Iterator[ExampleWithGazetteer]:
    kb = generate_synthetic_domain(rng, today)
    gazetteer = Gazetteer(kb)
    seed = rng.getrandbits(32)
    for example in generate_examples(kb, _EXAMPLES_PER_SYNTHETIC_DOMAIN, seed, today, False):
        response = example.response if rng.random() < _RESPONSE_PROBABILITY else None
        yield replace(example, response=response, weight=1 / _POOL_EPOCH_COUNT), gazetteer


def _rename_examples(
    corpus_examples: Sequence[ExampleWithGazetteer], rng: random.Random, today: date
) -> Iterator[ExampleWithGazetteer]:
    renamers: dict[tuple[Gazetteer, str, int], SchemaRenamer] = {}
    for example, gazetteer in corpus_examples:
        domain_name = example.target.domain
        probability = _POOL_EPOCH_COUNT * RENAMED_EXAMPLE_RATIO * example.weight
        if not domain_name or rng.random() >= probability:
            continue
        renamer_key = (gazetteer, domain_name, rng.randrange(_RENAMERS_PER_DOMAIN))
        if renamer_key not in renamers:
            renamers[renamer_key] = SchemaRenamer(gazetteer.kb, domain_name, rng)
        renamer = renamers[renamer_key]
        if renamed_example := renamer.rename_example(example, _sample_date(rng, today)):
            yield replace(renamed_example, weight=1 / _POOL_EPOCH_COUNT), renamer.gazetteer


class SchemaRenamer:
    """A copy of the domain `domain_name` of `kb`, with names from `rng` and dates for weekdays."""

    def __init__(self, kb: KnowledgeBase, domain_name: str, rng: random.Random) -> None:
        self._source_domain = kb.schema.domains[domain_name]
        self._rng = rng
        single_words = [word for word in self._source_domain.words if " " not in word]
        noun = _to_snake_case(rng.choice(single_words or [domain_name]))
        self._slot_names: dict[str, str] = {}
        for slot in self._source_domain.slots.values():
            aliases = _list_slot_aliases(slot, noun, rng)
            unused_aliases = [alias for alias in aliases if alias not in self._slot_names.values()]
            self._slot_names[slot.name] = rng.choice(unused_aliases or [generate_word(rng)])
        table = kb.get_searchable_table(domain_name)
        self._domain = self._build_domain(noun, has_table=table is not None)
        tables = {self._domain.name: self._sample_rows(table.rows)} if table else {}
        schema_text = format_schema(Schema({self._domain.name: self._domain}), "")
        self.gazetteer = Gazetteer(KnowledgeBase.from_rows(schema_text, tables))

    def rename_example(self, example: TrainingExample, today: date) -> TrainingExample | None:
        """Return `example` in the renamed domain on `today`, or None if it depends on another."""
        utterance = fold_to_ascii(example.context.user_utterance)
        user_nlg = UserNlg(self.gazetteer.kb, self._rng, today)
        for edit in example.target.edits:
            if self._is_cross_domain(edit, example.context.state, utterance):
                return None
            is_weekday = self._source_domain.slots[edit.slot].type == "day"
            if is_weekday and edit.new_value and edit.new_value.is_constraining:
                day = _sample_date(self._rng, today, _BOOKING_RANGE_DAYS).isoformat()
                slot = self._domain.slots[self._slot_names[edit.slot]]
                surface_form = user_nlg.sample_value_form(self._domain, slot, day)
                dated_example = replace_edit_value(example, edit, day, surface_form)
                if dated_example is example:
                    return None
                example = dated_example

        state = self._rename_state(example.context.state, today)
        act = example.target.act
        edits = []
        for edit in example.target.edits:
            if not self._is_implicit_selection(edit, act, utterance):
                key = self._rename_key(edit.slot)
                edits.append(Edit.from_values(key, state.get_value(key), edit.new_value))
        was_active = example.context.active_domain == self._source_domain.name
        active_domain = self._domain.name if was_active else None
        context = replace(example.context, state=state, active_domain=active_domain)
        acts = (self._rename_act(act),) if act else ()
        target = TurnPrediction(self._domain.name, tuple(edits), acts)
        return TrainingExample(context, target, today=today)

    def _build_domain(self, noun: str, *, has_table: bool) -> Domain:
        rng = self._rng
        source_slots = list(self._source_domain.slots.values())
        slots = {}
        for source_slot in rng.sample(source_slots, len(source_slots)):
            slot_name = self._slot_names[source_slot.name]
            slots[slot_name] = Slot(
                slot_name,
                "date" if source_slot.type == "day" else source_slot.type,
                source_slot.role,
                earliest=source_slot.earliest,
                synonyms=source_slot.synonyms,
                values=source_slot.values,
            )
        name = rng.choice((f"{noun}_{rng.randint(1, 4)}", f"{noun}_search", generate_word(rng)))
        key_column = self._slot_names.get(self._source_domain.key, self._source_domain.key)
        return Domain(name, slots, f"{name}.csv" if has_table else None, key_column)

    def _sample_rows(self, rows: Sequence[Row]) -> list[Row]:
        columns = [
            slot.name for slot in self._source_domain.requestable_slots if slot.type != "day"
        ]
        renamed_rows: list[Row] = []
        for row in self._rng.sample(list(rows), min(len(rows), _MAX_RENAMED_ROW_COUNT)):
            renamed_rows.append({self._slot_names[column]: row[column] for column in columns})
        return renamed_rows

    def _is_cross_domain(self, edit: Edit, state: State, utterance: str) -> bool:
        """Return whether `edit` is of another domain, or copies an unstated value from one."""
        domain_name = self._source_domain.name
        if edit.domain != domain_name:
            return True
        other_values = [
            value for (domain, _), value in state.get_values().items() if domain != domain_name
        ]
        return edit.new_value in other_values and str(edit.new) not in utterance

    def _is_implicit_selection(self, edit: Edit, act: DialogueAct | None, utterance: str) -> bool:
        """Return whether `edit` selects an entity that `utterance` asks about but does not name.

        A model that reads a schema prompt is trained not to make such an edit.
        """
        if edit.slot != self._source_domain.key or not act or act.intent != Intent.ASK:
            return False
        return str(edit.new)[-_NAME_SUFFIX_LENGTH:] not in utterance

    def _rename_key(self, slot_name: str) -> SlotKey:
        return self._domain.name, self._slot_names[slot_name]

    def _rename_state(self, state: State, today: date) -> State:
        values: dict[SlotKey, SlotValue] = {}
        for slot_name, value in state.get_domain_values(self._source_domain.name).items():
            if self._source_domain.slots[slot_name].type == "day":
                value = OneOf((today.isoformat(),))
            values[self._rename_key(slot_name)] = value
        return State().with_values(values)

    def _rename_act(self, act: DialogueAct) -> DialogueAct:
        requested_slots = tuple(self._slot_names[name] for name in act.requested_slots)
        return replace(act, requested_slots=requested_slots)


def _list_slot_aliases(slot: Slot, noun: str, rng: random.Random) -> list[str]:
    """Return plausible names for `slot` in a domain of `noun`, from its words and its type."""
    names = [_to_snake_case(word) for word in (slot.name, *slot.words[:3])]
    preposition = slot.phrase.partition(" ")[0]
    unit = _to_snake_case(rng.choice(slot.units[1:3] or [slot.name]))
    match slot.type:
        case "name":
            return ["name", "title", f"{noun}_name", "place_name"]
        case "place" if preposition:
            suffixes = ("city", "location", "place", "station")
            return names + [f"{preposition}_{suffix}" for suffix in suffixes]
        case "day":
            return [f"{prefix}date" for prefix in ("", "", "start_", "booking_", f"{noun}_")]
        case "time":
            return [name if "time" in name else f"{name}_time" for name in names]
        case "number" if "of" not in unit:
            return [*names, unit, f"number_of_{unit}", f"num_{unit}"]
        case "yesno":
            return names + [f"has_{name}" for name in names]
    return [*names, f"{noun}_{names[0]}"]


def _to_snake_case(text: str) -> str:
    return re.sub(r"\W+", "_", text.lower())
