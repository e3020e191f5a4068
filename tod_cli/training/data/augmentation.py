"""Random augmentation of a turn each time that it is sampled, against memorization."""

import random
import re
from dataclasses import replace
from datetime import date

from tod_cli.core.belief_state import Edit
from tod_cli.core.date_parsing import WEEKDAYS
from tod_cli.core.slot_value import OneOf, SlotValue
from tod_cli.core.tracker_io import TrainingExample
from tod_cli.core.value_parsing import format_time
from tod_cli.data.preprocessing.gazetteer import Gazetteer
from tod_cli.simulation.noise import inject_typo
from tod_cli.simulation.synthetic_names import generate_name
from tod_cli.simulation.user_nlg import UserNlg

DROP_SLOT_PROBABILITY = 0.1
REPLACE_VALUES_PROBABILITY = 0.25
REPLACE_NAMES_PROBABILITY = 0.3
TYPO_PROBABILITY = 0.08


def augment_example(
    example: TrainingExample, gazetteer: Gazetteer, rng: random.Random, today: date
) -> TrainingExample:
    """Apply each augmentation to `example` with its probability, sampling from `rng`."""
    if rng.random() < DROP_SLOT_PROBABILITY:
        example = drop_state_slot(example, gazetteer, rng)
    if rng.random() < REPLACE_VALUES_PROBABILITY:
        example = replace_slot_values(example, gazetteer, rng, today)
    if rng.random() < REPLACE_NAMES_PROBABILITY:
        example = replace_entity_names(example, gazetteer, rng)
    if rng.random() < TYPO_PROBABILITY:
        values = " ".join(edit.new for edit in example.target.edits if edit.new)
        example = _replace_user_utterance(
            example, inject_typo(example.context.user_utterance, values, rng)
        )
    return example


def replace_entity_names(
    example: TrainingExample, gazetteer: Gazetteer, rng: random.Random
) -> TrainingExample:
    """Replace each name or place that `example` copies with a synthetic one from `rng`."""
    context = example.context
    state_values = context.state.get_values()
    copyable_values = {value.single_literal for value in state_values.values()}
    for text in (context.system_response, context.user_utterance):
        copyable_values.update(mention.value for mention in gazetteer.find_references(text))
    new_names = {}
    for edit in example.target.edits:
        slot = gazetteer.kb.schema.domains[edit.domain].slots[edit.slot]
        name = _get_new_literal(edit)
        if name and slot.value_type.is_proper_name and name in copyable_values:
            new_names[name] = generate_name(rng, original_name=name)
    if not new_names:
        return example

    def rewrite_text(text: str) -> str:
        return gazetteer.replace_mentions(text, lambda mention: new_names.get(mention.value or ""))

    def rewrite_value(value: SlotValue | None) -> SlotValue | None:
        if value is None or value.single_literal not in new_names:
            return value
        return value.map_literals(new_names.__getitem__)

    new_values = {key: rewrite_value(value) for key, value in state_values.items()}
    new_context = replace(
        context,
        state=context.state.with_values(new_values),
        system_response=rewrite_text(context.system_response),
        user_utterance=rewrite_text(context.user_utterance),
        history=tuple(
            (rewrite_text(system), rewrite_text(user)) for system, user in context.history
        ),
    )
    edits = tuple(
        _replace_new_value(edit, rewrite_value(edit.new_value)) for edit in example.target.edits
    )
    return replace(example, context=new_context, target=replace(example.target, edits=edits))


def replace_slot_values(
    example: TrainingExample, gazetteer: Gazetteer, rng: random.Random, today: date
) -> TrainingExample:
    """Replace the values of `example` with others, in surface forms from `rng` (as in SaCLog)."""
    kb = gazetteer.kb
    user_nlg = UserNlg(kb, rng, today)
    for edit in example.target.edits:
        domain = kb.schema.domains[edit.domain]
        slot = domain.slots[edit.slot]
        values_by_type = {
            "time": [format_time(rng.randrange(36, 96) * 15)],  # a quarter hour from 09:00
            "day": list(WEEKDAYS),
            "category": [] if slot.nouns else kb.get_matcher(domain.name, slot).values,
        }
        if not values_by_type.get(slot.type):
            continue
        value = rng.choice(values_by_type[slot.type])
        if value != edit.old:
            example = replace_edit_value(
                example, edit, value, user_nlg.sample_value_form(domain, slot, value)
            )
    return example


def drop_state_slot(
    example: TrainingExample, gazetteer: Gazetteer, rng: random.Random
) -> TrainingExample:
    """Drop a slot from the previous state of `example`, as if an earlier turn had missed it.

    If the user utterance repeats its value, the label gains an edit that restores it.
    """
    context = example.context
    edits = example.target.edits
    edited_slots = {edit.key for edit in edits}
    new_values = {edit.new for edit in edits}  # which may be copied from the state
    droppable_slots = [
        key
        for key, value in context.state.items()
        if key not in edited_slots and value not in new_values
    ]
    if not droppable_slots:
        return example
    key = rng.choice(droppable_slots)
    domain_name, slot_name = key
    value = context.state[key]
    if domain_name == example.target.domain:
        slot = gazetteer.kb.schema.domains[domain_name].slots[slot_name]
        if slot.type != "category" or value == domain_name:
            return example  # string matching cannot tell whether the utterance repeats it
        mentions = gazetteer.find_references(context.user_utterance)
        if any((item.domain, item.slot, item.value) == (*key, value) for item in mentions):
            edits += (Edit(*key, None, value),)
    return replace(
        example,
        context=replace(context, state=context.state.with_updates({key: None})),
        target=replace(example.target, edits=edits),
    )


def replace_edit_value(
    example: TrainingExample, edit: Edit, value: str, surface_form: str
) -> TrainingExample:
    """Give `edit` the new `value`, and write `surface_form` in the user utterance.

    Return `example` unchanged unless the old value occurs once in the turn, in that edit alone.
    """
    context = example.context
    edits = example.target.edits
    literal = _get_new_literal(edit)
    if not literal or sum(other.new_value == edit.new_value for other in edits) > 1:
        return example
    pattern = re.compile(
        rf"(?<![\w:])0?{re.escape(literal.lstrip('0'))}(?![\w:]| ?[ap]\.?m\b)", re.IGNORECASE
    )
    if len(pattern.findall(context.user_utterance)) != 1 or pattern.search(context.system_response):
        return example
    new_edit = _replace_new_value(edit, OneOf((value,)))
    new_edits = tuple(new_edit if other == edit else other for other in edits)
    example = replace(example, target=replace(example.target, edits=new_edits))
    return _replace_user_utterance(
        example, pattern.sub(lambda _: surface_form, context.user_utterance)
    )


def _get_new_literal(edit: Edit) -> str | None:
    return edit.new_value.single_literal if edit.new_value else None


def _replace_new_value(edit: Edit, value: SlotValue | None) -> Edit:
    return Edit.from_values(edit.key, edit.old_value, value, edit.confidence, edit.source)


def _replace_user_utterance(example: TrainingExample, user_utterance: str) -> TrainingExample:
    return replace(example, context=replace(example.context, user_utterance=user_utterance))
