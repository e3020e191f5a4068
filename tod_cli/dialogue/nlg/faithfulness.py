"""The faithfulness check: which sentences of a decoded template a response plan supports.

A sentence can state a fact only through a placeholder. Its other words must come from an allowlist
that claims nothing, which rejects "it has a pool", "there are two" and "I have booked it".
The same check filters the training templates, so the decoder seldom generates such a sentence.
"""

import re
from collections.abc import Sequence

from tod_cli.core.schema import Domain, Slot
from tod_cli.core.system_act import SystemActType
from tod_cli.core.templates import PLACEHOLDER_PATTERN, find_placeholders, split_sentences
from tod_cli.dialogue.nlg.response_plan import ResponsePlan
from tod_cli.dialogue.nlg.templates import get_default_templates

_NEUTRAL_WORDS = frozenset(
    """
    a about absolutely all alright also am an and any anything are as at available be by called
    can certainly choice choices choose city could course criteria do else find fit fits for found
    from glad good got great happy has have help here how i i'd i'll i'm if in is it it's its just
    know let like listed located looking match matches matching may me meet meets might more my
    need needs nice of offer offers ok okay on option options or part place places please
    preference priced problem range recommend request requirements results right s search see
    serve serves serving showing side so sounds suggest suggestion suit sure takes tell thank
    thanks that that's the their there there's these they they're thing think this to town try us
    want we well what which will with would you you'd you're your
    """.split()
)
_QUESTION_WORDS = frozenset(
    """
    additional assist assistance care certain did does down either further get give go going info
    information interest interested kind leave look mind narrow one other particular perhaps
    prefer preferences preferred provide recommendation shall should something sound specific them
    today travel traveling visit when where wish work
    """.split()
)
_BOOKING_WORDS = frozenset(
    """
    book booking make reservation reserve room seat seats table tickets
    """.split()
)
_FAREWELL_WORDS = frozenset(
    """
    again assist assistance bye contacting day enjoy further future goodbye hope pleasure rest
    service services stay time today trip using very visit was welcome wonderful
    """.split()
)
# The other act types accept only a default template.
_FREE_FORM_ACT_TYPES = (
    SystemActType.NARROW,
    SystemActType.OFFER,
    SystemActType.DESCRIBE,
    SystemActType.ANSWER,
    SystemActType.WELCOME,
)
_COURTESY_PATTERN = re.compile(
    r"\b(sure|certainly|okay|ok|great|absolutely|of course|help"
    r"|welcome|thank|thanks|bye|goodbye|enjoy|day|pleasure)\b"
)
# A placeholder with no words of its own: "[name], [price], [area]?"
_BARE_PLACEHOLDER_PATTERN = re.compile(r"\], \[([\w ]+)\](?=[,.?!]|$| and is)")
_TOKEN_PATTERN = re.compile(r"[\w']+|[^\w\s.,!?:-]")
_PLURAL_PATTERN = re.compile(r"\b(all|these|options|places|are)\b")
_NOUN_CUE_PATTERN = re.compile(r"\b(an?|type is)\b")


def filter_unsupported_sentences(template: str, plan: ResponsePlan) -> str | None:
    """Return the sentences of `template` that `plan` supports, or None if they are incomplete."""
    default_templates = [_normalize_text(text) for text in get_default_templates(plan)]
    sentences = _select_supported_sentences(template, plan, default_templates)
    text = " ".join(sentences)
    if plan.act_type not in _FREE_FORM_ACT_TYPES:
        # Whether a booking was made must never depend on the decoder's wording.
        return text if _normalize_text(text) in default_templates else None
    if not sentences or not set(plan.required_placeholders) <= set(find_placeholders(text)):
        return None
    if plan.act_type == SystemActType.NARROW and not _is_slot_question(sentences[-1], plan.domain):
        return None
    return text


def _select_supported_sentences(
    template: str, plan: ResponsePlan, default_templates: Sequence[str]
) -> list[str]:
    """Return the sentences of `template` that are supported and repeat no placeholder."""
    default_sentences = set()
    for default_template in default_templates:
        default_sentences.update(split_sentences(default_template))
    sentences: list[str] = []
    for sentence in split_sentences(template):
        placeholders = find_placeholders(" ".join([*sentences, sentence]))
        if len(set(placeholders)) < len(placeholders) or sentence in sentences:
            continue
        normalized_sentence = _normalize_text(sentence)
        if normalized_sentence in default_sentences:
            sentences.append(sentence)
        elif _is_supported(normalized_sentence, plan):
            sentences.append(sentence if sentence[-1] in ".!?" else f"{sentence}.")
    return sentences


def _normalize_text(text: str) -> str:
    return " ".join(text.lower().split())


def _is_slot_question(sentence: str, domain: Domain | None) -> bool:
    """Return whether `sentence` names the slot that it asks for, unlike "any preference?"."""
    if "[question]" in sentence:
        return True
    if domain is None or not sentence.endswith("?"):
        return False
    slot_words = _collect_slot_words(domain.informable_slots) - _NEUTRAL_WORDS
    return not slot_words.isdisjoint(_TOKEN_PATTERN.findall(sentence))


def _is_supported(sentence: str, plan: ResponsePlan) -> bool:
    """Return whether the normalized `sentence` claims nothing that `plan` does not hold."""
    placeholders = find_placeholders(sentence)
    is_question = sentence.endswith("?")
    if plan.act_type not in _FREE_FORM_ACT_TYPES or not set(placeholders) <= plan.values.keys():
        return False
    bare_placeholders = _BARE_PLACEHOLDER_PATTERN.findall(sentence)
    if not all(name.startswith(("features", "criteria")) for name in bare_placeholders):
        return False
    if not (placeholders or is_question or _COURTESY_PATTERN.search(sentence)):
        return False  # "it does", "they are available": a claim with no placeholder to support it
    allowed_words = set(_NEUTRAL_WORDS)
    if plan.act_type == SystemActType.WELCOME:
        allowed_words |= _FAREWELL_WORDS
    if is_question:
        allowed_words |= _QUESTION_WORDS
    if domain := plan.domain:
        if not _is_count_consistent(sentence, placeholders, plan, domain):
            return False
        if not _has_matching_cues(sentence, domain):
            return False
        allowed_words |= _collect_domain_words(domain, placeholders, plan, is_question=is_question)
    return set(_TOKEN_PATTERN.findall(PLACEHOLDER_PATTERN.sub(" ", sentence))) <= allowed_words


def _collect_domain_words(
    domain: Domain, placeholders: Sequence[str], plan: ResponsePlan, *, is_question: bool
) -> set[str]:
    """Return the words of `domain` allowed beside `placeholders`, or in asking for a slot."""
    slots = [slot for slot in domain.slots.values() if slot.name in placeholders]
    if is_question and plan.act_type == SystemActType.NARROW:
        slots += [
            slot
            for slot in domain.informable_slots
            if slot.name not in plan.constraints and slot.type != "yesno" and not slot.column
        ]
    words = _collect_slot_words(slots)
    # Where a slot has nouns, only its cell can say what kind of entity a row is.
    if not any(slot.nouns for slot in domain.informable_slots):
        words.update(domain.get_noun().split())
    is_offer = plan.act_type in (SystemActType.OFFER, SystemActType.DESCRIBE)
    if is_question and is_offer and domain.booking and plan.is_available:
        words |= _BOOKING_WORDS
    return words


def _is_count_consistent(
    sentence: str, placeholders: Sequence[str], plan: ResponsePlan, domain: Domain
) -> bool:
    """Return whether a count in `sentence` has all its constraints or none, and no other cell."""
    if "choice" not in placeholders:
        if "things" in placeholders:
            return False
        is_one_entity = domain.key in placeholders and plan.act_type != SystemActType.ANSWER
        return not (is_one_entity and _PLURAL_PATTERN.search(sentence))
    if plan.match_count == 1 and ("things" not in placeholders or " are " in sentence):
        return False
    stated_names = set(placeholders) - {"choice", "things"}
    if stated_names <= {"criteria"}:
        return True
    constraint_names = {name for name in plan.constraints if not domain.slots[name].nouns}
    return stated_names == constraint_names and all(
        plan.constraints[name].single_literal and not domain.slots[name].bound
        for name in constraint_names
    )


def _has_matching_cues(sentence: str, domain: Domain) -> bool:
    """Return whether the words before each slot placeholder of `sentence` fit that slot."""
    segments = PLACEHOLDER_PATTERN.split(sentence)
    for preceding_text, name in zip(segments[::2], segments[1::2], strict=False):
        slot = domain.slots.get(name)
        if slot is None:
            continue
        if slot.adjective:
            return False  # the decoder's "it has [furnished]" would be ungrammatical
        if slot.nouns and not _NOUN_CUE_PATTERN.search(sentence.partition(f"[{name}]")[0]):
            return False  # "it is in the [type]"
        if not _is_cue_for_slot(preceding_text, slot, domain):
            return False
    return True


def _is_cue_for_slot(text: str, slot: Slot, domain: Domain) -> bool:
    """Return whether `text` can introduce `slot`, unlike "leaves at" before `[arrive]`."""
    if slot.type == "place":
        preposition = slot.phrase.split("{}")[0].strip()
        return text.rstrip().endswith(preposition)
    if slot.type in ("category", "name", "day"):
        return True
    own_words = _collect_slot_words([slot]) - _NEUTRAL_WORDS
    all_words = own_words | _collect_slot_words(domain.requestable_slots) - _NEUTRAL_WORDS
    cues = [token for token in _TOKEN_PATTERN.findall(text) if token in all_words]
    if cues:
        return cues[-1] in own_words
    if slot.type == "yesno":
        return "has" in text
    return slot.type not in ("time", "phone")


def _collect_slot_words(slots: Sequence[Slot]) -> set[str]:
    """Return the lower-case tokens of the labels, synonyms, units and phrases of `slots`."""
    phrases = []
    for slot in slots:
        phrases += [slot.label, *slot.words, *slot.units, slot.phrase.replace("{}", "")]
    return set(_TOKEN_PATTERN.findall(" ".join(phrases).lower()))
