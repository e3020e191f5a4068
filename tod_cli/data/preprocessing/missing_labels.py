"""Label repair rules that add the updates that the annotators omitted."""

import re

from tod_cli.core.belief_state import State
from tod_cli.core.schema import Slot
from tod_cli.core.slot_value import DONT_CARE, OneOf
from tod_cli.core.templates import split_sentences
from tod_cli.core.value_parsing import parse_number
from tod_cli.data.preprocessing.gazetteer import NUMBER_PATTERN, SchemaReference
from tod_cli.data.preprocessing.label_evidence import (
    DialogueEvidence,
    ValueUpdates,
    has_fuzzy_match,
)

_DONTCARE_PATTERN = re.compile(
    r"(n'?t|not) (really |much )?(matter|care|mind|important|picky|particular|concerned|an issue)"
    r"|\bno (real |particular )?preference|(n'?t|not) (really )?have (a|any) (\w+ )?preference"
    r"|\bany (\w+ ){1,3}(is fine|is ok|will do|will be fine|would be fine|works)|surprise me"
    r"|\bopen to (any|all)|\bany ?(one|thing|where|time) (is fine|will do|\w+ be fine|works)"
    r"|(n'?t|not) have a (\w+ ){1,2}(in mind|so)\b|not (too|very|that) (picky|particular|concerned)"
    r"|^\W*((no|nope)\W+)?not (really|particularly|in particular)\b"
)
_NEGATIVE_ANSWER_PATTERN = re.compile(r"\W*(no|nope|i do not|i don'?t)\s*(?:[.,!]|but\b)")
_PREFERENCE_QUESTION_PATTERN = re.compile(
    r"^(do|does|did|is|are)\b.*\b(prefer|particular|specific|certain|matter|in mind|like to)",
    re.IGNORECASE,
)
_NEGATED_PHRASE_PATTERN = re.compile(r"(n't|\b(not|no|than|instead of))( [\w-]+){1,6}")
_MULTIPLE_OFFER_PATTERN = re.compile(r"\b(either|those|these|which (one|would|do)|both)\b")
_CLAUSE_BOUNDARY_PATTERN = re.compile(r"[.!?;]|\bbut\b|\bas long as\b|,? (?:i )?just\b")
_DONTCARE_SLOT_TYPES = ("category", "time", "number", "yesno")


def find_unlabeled_values(
    evidence: DialogueEvidence, turn_index: int, state: State, labeled_updates: ValueUpdates
) -> ValueUpdates:
    """Return an update to `state` for each slot that the user gives one value at `turn_index`.

    A value that `labeled_updates` already assigns to a slot is not reused, unless it is a number.
    """
    turn = evidence.turns[turn_index]
    if turn.domain is None or evidence.is_fleet_turn(turn_index):
        return {}
    domain = evidence.domains[turn.domain]
    has_selected_entity = (domain.name, domain.key) in state
    references = evidence.gazetteer.find_references(_NEGATED_PHRASE_PATTERN.sub("", turn.user))
    numbers = list(NUMBER_PATTERN.finditer(turn.user))
    updates: ValueUpdates = {}
    for slot in domain.state_slots:
        if slot.type == "place" or (has_selected_entity and slot.role == "search"):
            continue
        key = (domain.name, slot.name)
        literals = _collect_literals(domain.name, slot, references, numbers)
        # "Eastern european" repeats the current value, and does not change it to "european".
        if len(literals) != 1 or has_fuzzy_match(turn.user, state.get(key, "")):
            continue
        value = OneOf.from_literals(literals)
        if slot.type == "number" or value not in labeled_updates.values():
            updates[key] = value
    return updates


def find_dontcare_slots(evidence: DialogueEvidence, turn_index: int, state: State) -> ValueUpdates:
    """Return dontcare for the unset slots of `state` that the user waives at `turn_index`.

    These are the slots that the user names, or else those that the system has just asked about.
    """
    turn = evidence.turns[turn_index]
    if turn.domain is None:
        return {}
    utterance = turn.user.lower()
    clauses = _CLAUSE_BOUNDARY_PATTERN.split(utterance)
    dontcare_text = " ".join(filter(_DONTCARE_PATTERN.search, clauses))
    sentences = split_sentences(evidence.responses[turn_index])
    questions = " ".join(sentence for sentence in sentences if sentence.endswith("?"))
    is_negative_answer = _NEGATIVE_ANSWER_PATTERN.match(utterance)
    has_no_preference = is_negative_answer and _PREFERENCE_QUESTION_PATTERN.search(questions)
    if not (dontcare_text or has_no_preference):
        return {}
    slot_names = _find_mentioned_slots(evidence, turn.domain, dontcare_text)
    if not slot_names:
        slot_names = _find_mentioned_slots(evidence, turn.domain, questions)
    keys = [(turn.domain, slot_name) for slot_name in sorted(slot_names)]
    return {key: DONT_CARE for key in keys if key not in state}


def find_accepted_entity(
    evidence: DialogueEvidence, turn_index: int, state: State, updates: ValueUpdates
) -> ValueUpdates:
    """Return the name of the entity just offered, if the user accepts it at `turn_index`.

    The user accepts by booking, asking about it or continuing, unless `updates` to `state` only
    change the search or the next response names another entity.
    """
    offer = _find_single_offer(evidence, turn_index)
    if offer is None:
        return {}
    domain = evidence.domains[offer.domain]
    updated_roles = set()
    for key, value in updates.items():
        domain_name, slot_name = key
        if domain_name == domain.name and state.get_value(key) != value:
            updated_roles.add(domain.slots[slot_name].role)
    next_references = _filter_by_domain(evidence.response_references[turn_index + 1], domain.name)
    next_entities = filter(evidence.gazetteer.is_entity_name, next_references)
    if updated_roles == {"search"} or any(entity.value != offer.value for entity in next_entities):
        return {}

    user_references = _filter_by_domain(evidence.user_references[turn_index], domain.name)
    has_request = any(
        reference.slot and domain.slots[reference.slot].role == "tell"
        for reference in user_references
    )
    is_continuation = (
        evidence.turns[turn_index].domain == domain.name
        and turn_index < len(evidence.turns) - 1
        and any(reference.slot for reference in next_references)
    )
    if "book" in updated_roles or has_request or is_continuation:
        return {(domain.name, domain.key): OneOf((str(offer.value),))}
    return {}


def _collect_literals(
    domain: str, slot: Slot, references: list[SchemaReference], numbers: list[re.Match[str]]
) -> set[str]:
    """Return the values of `slot` among `references`, and the `numbers` that have its unit."""
    literals = {
        item.value for item in references if (item.domain, item.slot) == (domain, slot.name)
    }
    for match in numbers:
        if (match["unit"] or "").lower() in slot.units:
            literals.add(parse_number(match["number"].lower()))
    return {literal for literal in literals if literal and literal != domain}


def _find_mentioned_slots(evidence: DialogueEvidence, domain: str, text: str) -> set[str]:
    """Return the slots of `domain` that `text` names and that can be dontcare."""
    references = evidence.gazetteer.find_references(text)
    return {
        slot.name
        for slot in evidence.domains[domain].informable_slots
        if slot.type in _DONTCARE_SLOT_TYPES and SchemaReference(domain, slot.name) in references
    }


def _find_single_offer(evidence: DialogueEvidence, turn_index: int) -> SchemaReference | None:
    """Return the one named entity that the response before `turn_index` offers, if any."""
    references = evidence.response_references[turn_index]
    entities = set(filter(evidence.gazetteer.is_entity_name, references))
    if len(entities) != 1 or turn_index == 0:
        return None
    if _MULTIPLE_OFFER_PATTERN.search(evidence.responses[turn_index].lower()):
        return None
    [entity] = entities
    domain = evidence.domains[entity.domain]
    was_active_domain = evidence.turns[turn_index - 1].domain == domain.name
    return entity if was_active_domain and domain.slots[domain.key].type == "name" else None


def _filter_by_domain(references: list[SchemaReference], domain: str) -> list[SchemaReference]:
    return [reference for reference in references if reference.domain == domain]
