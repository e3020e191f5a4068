"""Rule-based drafts of the Lev decoder's output, for speculative decoding.

A draft only saves time. The model still chooses each token, and a wrong draft is discarded.
"""

from collections.abc import Iterator

from tod_cli.core.belief_state import Edit
from tod_cli.core.date_parsing import WEEKDAYS
from tod_cli.core.dialogue_act import DialogueAct, Intent, TurnPrediction
from tod_cli.core.schema import Domain, Slot
from tod_cli.core.slot_value import OneOf
from tod_cli.core.text_normalization import extract_ngrams, normalize_alphanumeric
from tod_cli.core.tracker_io import DialogueContext
from tod_cli.data.preprocessing.gazetteer import NUMBER_PATTERN, TIME_PATTERN
from tod_cli.inference.mintl.serialization import SequenceSerializer

MAX_DRAFT_DOMAINS = 8


def build_lev_drafts(serializer: SequenceSerializer, context: DialogueContext) -> list[list[int]]:
    """Return a draft for each domain from the keywords of `context`, most likely first."""

    def get_priority(domain: Domain) -> tuple[bool, bool]:
        is_mentioned = _has_keyword(context, (domain.name, *domain.words))
        return not is_mentioned, domain.name != context.active_domain

    domains = sorted(serializer.kb.schema.domains.values(), key=get_priority)
    return [
        serializer.encode_target(_draft_prediction(serializer, domain, context))
        for domain in domains[:MAX_DRAFT_DOMAINS]
    ]


def _draft_prediction(
    serializer: SequenceSerializer, domain: Domain, context: DialogueContext
) -> TurnPrediction:
    used_literals = set()
    edits = []
    for slot in domain.state_slots:
        key = (domain.name, slot.name)
        candidates = _find_candidate_literals(serializer, domain, slot, context)
        literal = next((text for text in candidates if text not in used_literals), None)
        if literal and OneOf((literal,)) != context.state.get_value(key):
            used_literals.add(literal)
            edits.append(Edit.from_values(key, None, OneOf((literal,))))
    return TurnPrediction(domain.name, tuple(edits), (_draft_act(domain, edits, context),))


def _draft_act(domain: Domain, edits: list[Edit], context: DialogueContext) -> DialogueAct:
    if any(domain.slots[edit.slot].role == "book" for edit in edits):
        return DialogueAct(Intent.BOOK)
    requested_slots = tuple(
        slot.name
        for slot in domain.requestable_slots
        if slot.role == "tell" and _has_keyword(context, (slot.name, *slot.words))
    )
    if requested_slots:
        return DialogueAct(Intent.ASK, requested_slots=requested_slots)
    return DialogueAct(Intent.SEARCH if edits else Intent.THANKS)


def _find_candidate_literals(
    serializer: SequenceSerializer, domain: Domain, slot: Slot, context: DialogueContext
) -> Iterator[str]:
    utterance = context.user_utterance.lower()
    ngrams = extract_ngrams(context.user_utterance)
    match slot.type:
        case "day":
            yield from (weekday for weekday in WEEKDAYS if weekday in ngrams)
        case "time":
            yield from TIME_PATTERN.findall(utterance)
        case "number":
            for number_match in NUMBER_PATTERN.finditer(utterance):
                if number_match["unit"] in slot.units:
                    yield number_match["number"]
        case "yesno" if _has_keyword(context, slot.words):
            yield "yes"
        case "category" | "place" | "name":
            if slot.type == "name":
                ngrams += extract_ngrams(context.system_response)
            for literal in serializer.find_mentioned_values(domain.name, slot, ngrams):
                if literal != domain.name:
                    yield literal.removeprefix("the ")


def _has_keyword(context: DialogueContext, keywords: tuple[str, ...]) -> bool:
    ngrams = extract_ngrams(context.user_utterance)
    return any(normalize_alphanumeric(keyword) in ngrams for keyword in keywords)
