"""The token sequences of a turn, for training and for decoding.

    input     DOMAIN hotel SLOT area north  ACT hotel  SYSTEM which day?  USER friday, no parking
    target    DOMAIN hotel SLOT day IS friday SLOT parking IS NULL  ACT book ROW 2 SLOT phone  END
    response  OPEN name CLOSE is booked.  END

Domain and slot names are ordinary text with no token of their own, so any schema can be encoded.
A domain that the model has not memorized is described by a schema prompt before the input:

    OPEN salon SLOT city IS leeds SLOT seats ROW number OR phone CLOSE

The input holds one system response. An entity that an earlier one named follows the active domain,
so that "that sounds good" can still refer to it: ACT hotel ROW name IS marsh lodge.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import cache, cached_property
from itertools import pairwise

from tod_cli.core.date_parsing import WEEKDAYS
from tod_cli.core.dialogue_act import DialogueAct, Intent, TurnPrediction
from tod_cli.core.schema import Domain, Slot
from tod_cli.core.slot_value import OneOf, SlotValue
from tod_cli.core.templates import PLACEHOLDER_PATTERN
from tod_cli.core.text_normalization import extract_ngrams
from tod_cli.core.tracker_io import DialogueContext
from tod_cli.data.preprocessing.gazetteer import TIME_PATTERN
from tod_cli.inference.mintl.tokenizer import MinTLTokenizer, SpecialToken
from tod_cli.kb.knowledge_base import KnowledgeBase

MAX_UTTERANCE_TOKENS = 256
MAX_RESPONSE_CHARACTERS = 4000
MAX_SCHEMA_PROMPT_TOKENS = 160  # beyond this, a domain's slots are omitted
MAX_PROMPT_VALUES = 2  # for each slot of the schema prompt
MAX_GENERATED_VALUES = 100  # the values of a larger category can only be copied from the input
MAX_GENERATED_NUMBER = 20  # and so can a larger number
ENTITY_MEMORY_TURNS = 3  # system responses before the last
ORDINALS_BY_WORD = {str(ordinal): ordinal for ordinal in range(1, 11)} | {"last": -1}

_WORDS_BY_ORDINAL = {ordinal: word for word, ordinal in ORDINALS_BY_WORD.items()}
_PROMPT_TYPE_NAMES = {"yesno": "yes"}

# Phone numbers, postcodes and booking references take many tokens and do not affect the state.
_IDENTIFIER_PATTERN = re.compile(
    r"\b(?:\d[\d -]{7,}\d|(?=\w*\d)(?=\w*[a-z]\w*[a-z]\w*\d|\w*\d[a-z]\w*[a-z]{2})\w{6,})\b",
    re.IGNORECASE,
)
_IDENTIFIER_MASK = "x"


class SequenceSerializer:
    """The converter from contexts, predictions and templates to token ids, for one schema."""

    def __init__(
        self,
        tokenizer: MinTLTokenizer,
        kb: KnowledgeBase,
        seen_slots: Collection[str] = (),
        *,
        uses_entity_memory: bool = True,
    ) -> None:
        """Encode for `kb`. A domain with a slot outside `seen_slots` goes in the schema prompt."""
        self.tokenizer = tokenizer
        self.kb = kb
        self.encode_name = cache(self._encode_name)
        self._uses_entity_memory = uses_entity_memory
        self._prompted_domains = []
        for domain in kb.schema.domains.values():
            if any(f"{domain.name} {slot.name}" not in seen_slots for slot in domain.state_slots):
                self._prompted_domains.append(domain)

    def encode_input(self, context: DialogueContext) -> list[int]:
        """Return the encoder input for `context`."""
        input_ids = self._encode_schema_prompt(context)
        for domain_name in context.state.nested():
            input_ids += SpecialToken.DOMAIN, *self.encode_name(domain_name)
            for slot_name, value in context.state.get_domain_values(domain_name).items():
                input_ids += SpecialToken.SLOT, *self.encode_name(slot_name)
                input_ids += self._encode_value(value)
        if context.active_domain:
            input_ids += SpecialToken.ACT, *self.encode_name(context.active_domain)
            input_ids += self._encode_entity_memory(context.active_domain, context)
        if context.system_response:
            response = _shorten_response(context.system_response)
            response = _IDENTIFIER_PATTERN.sub(_IDENTIFIER_MASK, response)
            input_ids += SpecialToken.SYSTEM, *self._encode_utterance(response)
        input_ids += SpecialToken.USER, *self._encode_utterance(context.user_utterance)
        return [*input_ids, SpecialToken.END]

    def encode_target(self, prediction: TurnPrediction) -> list[int]:
        """Encode `prediction`: the active domain first, and the act last so that it is optional."""
        target_ids: list[int] = []
        domain_names = [prediction.domain, *(edit.domain for edit in prediction.edits)]
        values = {edit.key: edit.new_value for edit in prediction.edits}
        for domain_name in dict.fromkeys(filter(None, domain_names)):
            target_ids += SpecialToken.DOMAIN, *self.encode_name(domain_name)
            # Slots are in the schema's order, so that no probability mass is spent on ordering.
            for slot_name in self.kb.schema.domains[domain_name].slots:
                if (domain_name, slot_name) in values:
                    target_ids += SpecialToken.SLOT, *self.encode_name(slot_name), SpecialToken.IS
                    target_ids += self._encode_value(values[domain_name, slot_name])
        target_ids.append(SpecialToken.ACT)
        if prediction.act:
            target_ids += self._encode_act(prediction.act)
        return target_ids

    def encode_names(self, names: Sequence[str]) -> list[int]:
        """Return the concatenated token ids of `names`."""
        token_ids: list[int] = []
        for name in names:
            token_ids += self.encode_name(name)
        return token_ids

    def encode_template(self, template: str) -> list[int]:
        """Return the response decoder's target for the delexicalized `template`."""
        token_ids: list[int] = []
        for index, segment in enumerate(PLACEHOLDER_PATTERN.split(template)):
            if index % 2:
                token_ids += SpecialToken.OPEN, *self.encode_name(segment), SpecialToken.CLOSE
                continue
            text_ids = self.tokenizer.encode(segment)
            # Punctuation attaches to the preceding placeholder, so its leading space is dropped.
            if text_ids and not self.tokenizer.decode(text_ids[:1]).strip():
                text_ids = text_ids[1:]
            token_ids += text_ids
        return [*token_ids, SpecialToken.END]

    def get_candidate_token_ids(self, input_ids: Sequence[int]) -> list[int]:
        """Return the tokens that a Lev may use: those of the schema and of `input_ids`."""
        return sorted(self._schema_token_ids.union(input_ids))

    def collect_bigrams(self, input_ids: Sequence[int]) -> set[tuple[int, int]]:
        """Return the token bigrams of `input_ids` and of the schema's names and values."""
        bigrams = set(pairwise(input_ids))
        for text in self._schema_texts:
            bigrams.update(pairwise(self.encode_name(text)))
        return bigrams

    @cached_property
    def _schema_token_ids(self) -> set[int]:
        return {*SpecialToken, *self.encode_names(self._schema_texts)}

    @cached_property
    def _schema_texts(self) -> list[str]:
        numbers = map(str, range(MAX_GENERATED_NUMBER + 1))
        texts = [*Intent, *ORDINALS_BY_WORD, *WEEKDAYS, *numbers, "yes"]
        for domain in self.kb.schema.domains.values():
            texts += domain.name, *domain.slots
            for slot in domain.state_slots:
                if slot.type != "category":
                    continue
                values = self.kb.get_matcher(domain.name, slot).values
                if len(values) <= MAX_GENERATED_VALUES:
                    texts += values
        return texts

    def _encode_schema_prompt(self, context: DialogueContext) -> list[int]:
        """Describe each prompted domain, starting with the active domain of `context`."""
        if not self._prompted_domains:
            return []
        ngrams = extract_ngrams(context.user_utterance) + extract_ngrams(context.system_response)
        domains = sorted(
            self._prompted_domains, key=lambda domain: domain.name != context.active_domain
        )
        prompt_ids: list[int] = []
        for domain in domains:
            prompt_ids += SpecialToken.OPEN, *self.encode_name(domain.name)
            if len(prompt_ids) < MAX_SCHEMA_PROMPT_TOKENS:
                for slot in domain.state_slots:
                    prompt_ids += self._encode_slot_prompt(domain, slot, ngrams)
            if len(prompt_ids) < MAX_SCHEMA_PROMPT_TOKENS:
                for slot in domain.requestable_slots:
                    if slot.role == "tell":
                        prompt_ids += SpecialToken.OR, *self.encode_name(slot.name)
        return [*prompt_ids, SpecialToken.CLOSE]

    def _encode_slot_prompt(self, domain: Domain, slot: Slot, ngrams: Sequence[str]) -> list[int]:
        """Encode the name of `slot`, then its type or those of its values that are in `ngrams`."""
        token_ids = [SpecialToken.SLOT, *self.encode_name(slot.name)]
        if slot.value_type.is_parsed:
            type_name = _PROMPT_TYPE_NAMES.get(slot.type, slot.type)
            if not slot.column and type_name not in slot.name:
                token_ids += SpecialToken.ROW, *self.encode_name(type_name)
            return token_ids
        literals = self.find_mentioned_values(domain.name, slot, ngrams)[:MAX_PROMPT_VALUES]
        if literals:
            token_ids += SpecialToken.IS, *self._encode_value(OneOf(literals))
        return token_ids

    def find_mentioned_values(
        self, domain_name: str, slot: Slot, ngrams: Iterable[str]
    ) -> tuple[str, ...]:
        """Return the distinct values of `slot` in `domain_name` that one of `ngrams` spells."""
        return self.kb.get_matcher(domain_name, slot).match_all_exact(ngrams)

    def _encode_entity_memory(self, domain_name: str, context: DialogueContext) -> list[int]:
        """Encode the entity of `domain_name` that an earlier response of `context` named."""
        table = self.kb.get_searchable_table(domain_name)
        if table is None or not self._uses_entity_memory:
            return []
        for slot in table.domain.identifying_slots:
            if (domain_name, slot.name) in context.state:
                continue
            literal = self._find_earlier_mention(domain_name, slot, context)
            if literal is not None:
                name_ids = self.encode_name(slot.name)
                value_ids = self.tokenizer.encode(literal)
                return [SpecialToken.ROW, *name_ids, SpecialToken.IS, *value_ids]
        return []

    def _find_earlier_mention(
        self, domain_name: str, slot: Slot, context: DialogueContext
    ) -> str | None:
        """Return the latest mention of `slot` if it is unique and precedes the last response."""
        recent_exchanges = context.exchanges[-ENTITY_MEMORY_TURNS - 1 :]
        for turns_ago, (response, _) in enumerate(reversed(recent_exchanges)):
            if slot.type == "time":
                literals = tuple(dict.fromkeys(TIME_PATTERN.findall(response)))
            else:
                literals = self.find_mentioned_values(domain_name, slot, extract_ngrams(response))
            if literals:
                return literals[0] if turns_ago and len(literals) == 1 else None
        return None

    def _encode_name(self, name: str) -> tuple[int, ...]:
        return tuple(self.tokenizer.encode(name))

    def _encode_value(self, value: SlotValue | None) -> list[int]:
        if value is None:
            return [SpecialToken.NULL]
        if not value.is_constraining:
            return [SpecialToken.DONTCARE]
        token_ids: list[int] = []
        for literal in value.literals:
            token_ids += SpecialToken.OR, *self.tokenizer.encode(literal)
        return token_ids[1:]

    def _encode_act(self, act: DialogueAct) -> list[int]:
        token_ids = list(self.encode_name(act.intent))
        if act.ordinal in _WORDS_BY_ORDINAL:
            token_ids += SpecialToken.ROW, *self.encode_name(_WORDS_BY_ORDINAL[act.ordinal])
        for slot_name in act.requested_slots:
            token_ids += SpecialToken.SLOT, *self.encode_name(slot_name)
        return [*token_ids, SpecialToken.END]

    def _encode_utterance(self, text: str) -> list[int]:
        """Encode `text`. At inference only a system response can be over the token limit."""
        token_ids = self.tokenizer.encode(text)
        if len(token_ids) <= MAX_UTTERANCE_TOKENS:
            return token_ids
        # A response names its entity at the start, and asks its question at the end.
        half_count = MAX_UTTERANCE_TOKENS // 2
        return [*token_ids[:half_count], *token_ids[-half_count:]]


def _shorten_response(response: str) -> str:
    """Drop the middle of `response`, which bounds the matching time of `_IDENTIFIER_PATTERN`."""
    if len(response) <= MAX_RESPONSE_CHARACTERS:
        return response
    half_length = MAX_RESPONSE_CHARACTERS // 2
    return f"{response[:half_length]} {response[-half_length:]}"
