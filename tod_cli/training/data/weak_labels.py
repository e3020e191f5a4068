"""Weak labeling of corpus turns, which have no dialogue acts and no system acts."""

import re
from dataclasses import replace

from tod_cli.core.belief_state import State
from tod_cli.core.dialogue import Dialogue, Turn
from tod_cli.core.dialogue_act import DialogueAct, Intent
from tod_cli.core.schema import Domain
from tod_cli.core.slot_value import SlotValue
from tod_cli.core.system_act import SystemActType
from tod_cli.core.templates import PLACEHOLDER_PATTERN, find_placeholders, split_sentences
from tod_cli.core.text_normalization import fold_to_ascii
from tod_cli.core.tracker_io import ResponseExample, TrainingExample
from tod_cli.data.preprocessing.examples import extract_examples
from tod_cli.data.preprocessing.gazetteer import Gazetteer, SchemaReference
from tod_cli.dialogue.nlg.faithfulness import filter_unsupported_sentences
from tod_cli.dialogue.nlg.response_plan import ResponsePlan

_BOOKING_PATTERN = re.compile(r"\b(book|reserv|tickets?\b|reference)")
_NEGATION_PATTERN = re.compile(r"\b(no|not|don't|won't|yet)\b")
_THANKS_PATTERN = re.compile(
    r"\b(thank|thanks|bye|goodbye|that's all|that is all|that will be all)"
)
# These words suggest an intent that the rules cannot label, such as `another` or `cancel`.
_OTHER_INTENT_PATTERN = re.compile(
    r"\b(another|other|else|list|options|names|cancel|change|how much|how long)\b"
)
# A digit, or a capital within a sentence, is a value that delexicalization missed.
_LEXICAL_VALUE_PATTERN = re.compile(r"\d|(?<=[a-z,] )(?!I\b|ID\b)[A-Z]")
_COUNT_PLACEHOLDERS = {"choice": "", "things": ""}


def build_corpus_examples(
    dialogue: Dialogue, gazetteer: Gazetteer, *, label_responses: bool
) -> list[TrainingExample]:
    """Return the examples of `dialogue`; with `label_responses`, add weak labels to them."""
    examples = []
    for turn_index, example in extract_examples(dialogue):
        turn = dialogue.turns[turn_index]
        domain = gazetteer.kb.schema.domains.get(turn.domain or "")
        if label_responses and domain:
            act = turn.act or _ActLabeler(turn, example, domain, gazetteer).infer_act()
            response = _build_response_example(turn, act, domain, example.gold_state, gazetteer)
            target = replace(example.target, acts=(act,) if act else ())
            example = replace(example, target=target, response=response)
        examples.append(example)
    return examples


class _ActLabeler:
    """High-precision rules for the dialogue act of `turn`, whose active domain is `domain`."""

    def __init__(
        self, turn: Turn, example: TrainingExample, domain: Domain, gazetteer: Gazetteer
    ) -> None:
        self._domain = domain
        self._utterance = fold_to_ascii(turn.user)
        self._is_question = "?" in self._utterance
        self._has_negation = bool(_NEGATION_PATTERN.search(self._utterance))
        self._placeholders = set(find_placeholders(turn.template or ""))
        self._has_booking_outcome = bool(turn.extra.get("booking"))
        self._is_domain_switch = example.context.active_domain != domain.name
        self._edited_slots = [
            domain.slots[edit.slot] for edit in example.target.edits if edit.domain == domain.name
        ]
        self._has_search_edit = any(
            slot.role == "search" and slot.name != domain.key for slot in self._edited_slots
        )
        self._requested_slots = self._find_requested_slots(gazetteer.find_references(turn.user))

    def infer_act(self) -> DialogueAct | None:
        """Return the act on which the utterance, the edits and the response agree, or None."""
        intent = self._infer_intent()
        if intent is Intent.ASK:
            return DialogueAct(intent, requested_slots=self._requested_slots)
        return DialogueAct(intent) if intent else None

    def _infer_intent(self) -> Intent | None:
        if self._has_negation and self._requested_slots and not self._is_question:
            return None  # "I don't need the address"
        if self._is_closing():
            is_acceptance = self._utterance.startswith(("yes", "sure"))
            return None if is_acceptance else Intent.THANKS
        if _OTHER_INTENT_PATTERN.search(self._utterance) and not self._has_search_edit:
            return None
        if self._domain.is_fleet:
            return Intent.BOOK if self._edited_slots or self._is_domain_switch else None
        return self._infer_task_intent()

    def _infer_task_intent(self) -> Intent | None:
        """Choose among `book`, `ask` and `search`."""
        has_booking_word = bool(_BOOKING_PATTERN.search(self._utterance)) and not self._has_negation
        if self._domain.booking:
            if any(slot.role == "book" for slot in self._edited_slots):
                is_corroborated = self._has_booking_outcome or has_booking_word
                return Intent.BOOK if is_corroborated or not self._has_search_edit else None
            if has_booking_word and not self._has_search_edit and not self._requested_slots:
                return Intent.BOOK
        if self._requested_slots:
            is_answered = not self._placeholders.isdisjoint(self._requested_slots)
            return Intent.ASK if is_answered or not self._has_search_edit else None
        if (self._has_search_edit or self._is_domain_switch) and not self._has_booking_outcome:
            return Intent.SEARCH
        return None

    def _is_closing(self) -> bool:
        has_task_content = self._edited_slots or self._placeholders or self._has_booking_outcome
        if has_task_content or self._is_question:
            return False
        return bool(_THANKS_PATTERN.search(self._utterance))

    def _find_requested_slots(self, references: list[SchemaReference]) -> tuple[str, ...]:
        """Return the slots among `references` that the user asks about, in schema order."""
        domain = self._domain
        slot_references = {item.slot for item in references if _is_slot_reference(item, domain)}
        requested_slots = {slot.name for slot in domain.requestable_slots if slot.role == "tell"}
        if self._is_question and not self._has_search_edit:
            # An informable slot is requested only if the response gives its value.
            for slot in domain.informable_slots:
                if slot.name in self._placeholders and slot not in self._edited_slots:
                    requested_slots.add(slot.name)
        requested_slots &= slot_references
        return tuple(name for name in domain.slots if name in requested_slots)


def _is_slot_reference(reference: SchemaReference, domain: Domain) -> bool:
    return reference.domain == domain.name and not reference.value


def _build_response_example(
    turn: Turn, act: DialogueAct | None, domain: Domain, state: State, gazetteer: Gazetteer
) -> ResponseExample | None:
    """Label the response of `turn` with a system act, dropping its unsupported sentences."""
    if not turn.template or turn.extra.get("booking"):
        return None
    if _LEXICAL_VALUE_PATTERN.search(PLACEHOLDER_PATTERN.sub("x", turn.template)):
        return None
    sentences = split_sentences(turn.template)
    template = " ".join(_replace_counted_noun(sentence.lower(), domain) for sentence in sentences)
    plan: ResponsePlan | None = None
    if act and act.intent == Intent.THANKS:
        plan = ResponsePlan(SystemActType.WELCOME)
    elif table := gazetteer.kb.get_searchable_table(domain.name):
        constraints = _get_constraints(state, domain)
        match_count = len(table.search(constraints))
        requested_slots = act.requested_slots if act else ()
        plan = _infer_search_plan(template, requested_slots, domain, constraints, match_count)
    if plan is None:
        return None
    supported_template = filter_unsupported_sentences(template, plan)
    if not supported_template:
        return None
    return ResponseExample(plan.kb_state, plan.system_act_tokens, supported_template)


def _get_constraints(state: State, domain: Domain) -> dict[str, SlotValue]:
    informable_slots = {slot.name for slot in domain.informable_slots}
    return {
        slot_name: value
        for slot_name, value in state.get_domain_values(domain.name).items()
        if slot_name in informable_slots and value.is_constraining
    }


def _infer_search_plan(
    template: str,
    requested_slots: tuple[str, ...],
    domain: Domain,
    constraints: dict[str, SlotValue],
    match_count: int,
) -> ResponsePlan | None:
    """Return the answer, offer or narrowing question that `template` realizes, if any.

    Only the names of the plan's values matter for a template, so the values are empty.
    """
    if not match_count:
        return None
    placeholders = find_placeholders(template)
    name_count = placeholders.count(domain.key)
    entity = dict.fromkeys([*(slot.name for slot in domain.requestable_slots), domain.key], "")
    plan = ResponsePlan(
        SystemActType.ANSWER,
        domain,
        values=entity,
        constraints=constraints,
        match_count=match_count,
        entity=entity,
    )
    if requested_slots:
        if name_count and domain.key not in requested_slots:
            requested_slots = (domain.key, *requested_slots)
        return replace(plan, required_placeholders=requested_slots)
    if domain.is_timetable:
        return None
    if name_count == 1 and domain.key not in constraints:
        return replace(
            plan,
            act_type=SystemActType.OFFER,
            values=entity | _COUNT_PLACEHOLDERS,
            required_placeholders=(domain.key,),
        )
    if "choice" in placeholders and not name_count and match_count > 1:
        shared_values = {name: "" for name in constraints if not domain.slots[name].bound}
        return replace(
            plan,
            act_type=SystemActType.NARROW,
            values=shared_values | _COUNT_PLACEHOLDERS,
            required_placeholders=("choice",),
            entity=None,
        )
    return None


def _replace_counted_noun(sentence: str, domain: Domain) -> str:
    """Replace the noun that `sentence` counts by `[things]`, which agrees with the count."""
    if "[choice]" not in sentence:
        return sentence
    nouns = [f"[{slot.name}]" for slot in domain.informable_slots if slot.nouns]
    nouns += domain.words
    if not nouns:
        return sentence
    alternatives = "|".join(map(re.escape, sorted(nouns, key=len, reverse=True)))
    return re.sub(rf"(?<!\w)(?:{alternatives})(?!\w)", "[things]", sentence, count=1)
