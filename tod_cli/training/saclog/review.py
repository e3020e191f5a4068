"""The review module's augmentations: slot substitution, value replacement and recombination."""

import random
from collections.abc import Iterable
from dataclasses import replace
from datetime import date

from tod_cli.core.belief_state import Edit, SlotKey, get_slot_updates
from tod_cli.core.slot_value import DONT_CARE
from tod_cli.core.text_normalization import normalize_alphanumeric
from tod_cli.core.tracker_io import DialogueContext, TrainingExample
from tod_cli.data.preprocessing.gazetteer import Gazetteer, SchemaReference
from tod_cli.models.base import ExampleWithGazetteer
from tod_cli.training.data.augmentation import (
    REPLACE_NAMES_PROBABILITY,
    replace_entity_names,
    replace_slot_values,
)


def augment_review_example(
    pair: ExampleWithGazetteer, recombiner: DialogueRecombiner, rng: random.Random, today: date
) -> ExampleWithGazetteer:
    """Apply each applicable augmentation to the example in `pair`, sampling from `rng`."""
    example, gazetteer = pair
    example = substitute_slot(example, gazetteer, rng)
    example = replace_slot_values(example, gazetteer, rng, example.today or today)
    if rng.random() < REPLACE_NAMES_PROBABILITY:  # not always, since no table has the new name
        example = replace_entity_names(example, gazetteer, rng)
    return recombiner.recombine(example, rng), gazetteer


def substitute_slot(
    example: TrainingExample, gazetteer: Gazetteer, rng: random.Random
) -> TrainingExample:
    """Move the dontcare of `example` to another slot: "any area" becomes "any price range"."""
    context = example.context
    dontcare_edits = [edit for edit in example.target.edits if edit.new_value == DONT_CARE]
    if len(dontcare_edits) != 1:
        return example
    [old_edit] = dontcare_edits
    domain = old_edit.domain
    mentions = gazetteer.find_references(f"{context.system_response} {context.user_utterance}")
    unused_slots = [
        slot
        for slot in gazetteer.kb.schema.domains[domain].informable_slots
        if slot.type == "category" and (domain, slot.name) not in example.gold_state
        if SchemaReference(domain, slot.name) not in mentions
    ]
    if SchemaReference(*old_edit.key) not in mentions or not unused_slots:
        return example
    new_slot = rng.choice(unused_slots)
    replacements = {SchemaReference(*old_edit.key): new_slot.label}
    new_context = replace(
        context,
        system_response=gazetteer.replace_mentions(context.system_response, replacements.get),
        user_utterance=gazetteer.replace_mentions(context.user_utterance, replacements.get),
    )
    new_edit = Edit.from_values((domain, new_slot.name), None, DONT_CARE)
    edits = tuple(new_edit if edit is old_edit else edit for edit in example.target.edits)
    return replace(example, context=new_context, target=replace(example.target, edits=edits))


class DialogueRecombiner:
    """An index of the histories of `examples`, by the slots and operations of their edits."""

    def __init__(self, examples: Iterable[TrainingExample]) -> None:
        self._contexts: dict[frozenset[tuple[SlotKey, str]], list[DialogueContext]] = {}
        for example in examples:
            self._contexts.setdefault(_get_edit_signature(example), []).append(example.context)

    def recombine(self, example: TrainingExample, rng: random.Random) -> TrainingExample:
        """Give `example` the history of an example with like edits, sampled from `rng`."""
        context = example.context
        edits = example.target.edits
        turn_text = normalize_alphanumeric(context.system_response + context.user_utterance)
        literals: list[str] = []
        for edit in edits:
            literals += edit.new_value.literals if edit.new_value else ()
        # A value that the current turn does not mention depends on the original history.
        if not edits or any(normalize_alphanumeric(text) not in turn_text for text in literals):
            return example
        other_context = rng.choice(self._contexts.get(_get_edit_signature(example), [context]))
        return replace(
            example,
            context=replace(
                other_context,
                system_response=context.system_response,
                user_utterance=context.user_utterance,
            ),
            target=replace(
                example.target,
                edits=other_context.state.compute_edits_for_updates(get_slot_updates(edits)),
            ),
            response=None,  # the response described the original state
        )


def _get_edit_signature(example: TrainingExample) -> frozenset[tuple[SlotKey, str]]:
    return frozenset((edit.key, edit.op) for edit in example.target.edits)
