"""The conversion of training examples to MinTL's token ids."""

import re
from dataclasses import dataclass, replace
from datetime import date
from random import Random

from rapidfuzz import fuzz
from tokenizers import Tokenizer

from tod_cli.core.belief_state import Edit
from tod_cli.core.text_normalization import fold_to_ascii
from tod_cli.core.tracker_io import DialogueContext, TrainingExample
from tod_cli.data.preprocessing.gazetteer import Gazetteer
from tod_cli.inference.mintl.serialization import SequenceSerializer
from tod_cli.inference.mintl.tokenizer import MinTLTokenizer
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.models.base import TokenIds

# The slot types whose values the decoder copies verbatim, with their longest span in words.
_MAX_SPAN_WORDS_BY_TYPE = {"name": 8, "place": 8, "time": 7, "day": 3, "date": 6, "money": 2}
_FUZZY_SPAN_COUNT = 3  # the spans most similar to an entity name that are tried
_VALUE_PREFIX_PATTERN = re.compile(r"^(on )?(the )?|^\$")


@dataclass(frozen=True, slots=True)
class MinTLFeatures:
    """One training turn in token ids. With no `response_ids`, it trains only the Lev decoder."""

    input_ids: TokenIds
    lev_ids: TokenIds
    allowed_lev_ids: TokenIds  # the tokens that constrained decoding can choose in this turn
    kb_state: int = 0
    system_act_ids: TokenIds = ()
    response_ids: TokenIds = ()


class MinTLFeaturizer:
    """The converter from turns to encoder inputs and decoder targets."""

    def __init__(
        self, tokenizer: Tokenizer, seen_slots: tuple[str, ...], *, full_state: bool
    ) -> None:
        """Omit `seen_slots` from the schema prompt; with `full_state`, target the whole state."""
        self._tokenizer = tokenizer
        self._seen_slots = seen_slots
        self._full_state = full_state
        self._serializer_cache: dict[KnowledgeBase, SequenceSerializer] = {}

    def get_serializer(self, kb: KnowledgeBase) -> SequenceSerializer:
        """Return the sequence serializer for the schema of `kb`."""
        if kb not in self._serializer_cache:
            self._serializer_cache[kb] = SequenceSerializer(
                MinTLTokenizer(self._tokenizer), kb, self._seen_slots
            )
        return self._serializer_cache[kb]

    def featurize(
        self, example: TrainingExample, gazetteer: Gazetteer, rng: Random
    ) -> MinTLFeatures:
        """Encode `example` and its targets for the knowledge base of `gazetteer`."""
        serializer = self.get_serializer(gazetteer.kb)
        context = example.context
        today = example.today or date.today()
        edits = [
            _restore_surface_form(edit, context, gazetteer.kb, today)
            for edit in example.target.edits
        ]
        if self._full_state:
            edits = [Edit(*key, None, value) for key, value in context.state.apply(edits).items()]
        input_ids = serializer.encode_input(context)
        lev_ids = serializer.encode_target(replace(example.target, edits=tuple(edits)))
        features = MinTLFeatures(input_ids, lev_ids, serializer.get_candidate_token_ids(input_ids))
        if example.response is None:
            return features
        return replace(
            features,
            kb_state=example.response.kb_state,
            system_act_ids=serializer.encode_names(example.response.system_act_tokens),
            response_ids=serializer.encode_template(example.response.template),
        )


def _restore_surface_form(
    edit: Edit, context: DialogueContext, kb: KnowledgeBase, today: date
) -> Edit:
    """Replace the value of `edit` with its span in `context`, such as "7pm" or "gonvile".

    The decoder learns to copy the span, and post-processing normalizes it.
    """
    slot_type = kb.schema.domains[edit.domain].slots[edit.slot].type
    literal = edit.new_value.single_literal if edit.new_value else None
    if not literal or slot_type not in _MAX_SPAN_WORDS_BY_TYPE:
        return edit
    for text in (context.user_utterance, context.system_response):
        spans = _extract_spans(text, _MAX_SPAN_WORDS_BY_TYPE[slot_type])
        if slot_type in ("name", "place"):
            name = fold_to_ascii(literal).removeprefix("the ")
            spans = sorted(spans, key=lambda span: -fuzz.ratio(span, name))[:_FUZZY_SPAN_COUNT]
            if name in spans:
                return replace(edit, new=name)
        elif slot_type in ("time", "date"):
            spans.reverse()  # longest first: "7 pm" before "7"
        for span in spans:
            if kb.normalize_literal(*edit.key, span, today) == literal:
                return replace(edit, new=_VALUE_PREFIX_PATTERN.sub("", span))
    return edit


def _extract_spans(text: str, max_length: int) -> list[str]:
    """Return the n-grams of `text` with up to `max_length` words, shortest first."""
    words = [word.strip(".,!?'") for word in fold_to_ascii(text).split()]
    spans = []
    for length in range(1, max_length + 1):
        for start in range(len(words) - length + 1):
            spans.append(" ".join(words[start : start + length]))
    return spans
