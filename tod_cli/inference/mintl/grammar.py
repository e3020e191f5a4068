"""The grammars that constrain and parse both decoders. `serialization.py` shows their syntax."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from tod_cli.core.belief_state import SlotKey
from tod_cli.core.dialogue_act import DialogueAct, Intent
from tod_cli.core.schema import Domain
from tod_cli.core.slot_value import DONT_CARE, OneOf, SlotValue
from tod_cli.inference.mintl.decoding import Grammar
from tod_cli.inference.mintl.serialization import ORDINALS_BY_WORD, SequenceSerializer
from tod_cli.inference.mintl.tokenizer import SpecialToken

MAX_VALUE_TOKENS = 32
MAX_RESPONSE_TOKENS = 64


@dataclass(frozen=True, slots=True)
class DecodedLev:
    """The Lev decoder's output, before post-processing."""

    domain: str | None
    values: dict[SlotKey, tuple[SlotValue | None, float]]  # with probabilities; None deletes
    act: DialogueAct | None


def build_lev_grammar(
    serializer: SequenceSerializer, input_ids: list[int], *, with_act: bool, copy_only: bool = False
) -> Grammar[DecodedLev]:
    """Parse a Lev over the tokens of `input_ids` and the schema, and if `with_act`, an act.

    With `copy_only`, a value may use only the token bigrams that those contain.
    """
    bigrams = serializer.collect_bigrams(input_ids) if copy_only else None
    domains = serializer.kb.schema.domains
    candidate_ids = serializer.get_candidate_token_ids(input_ids)
    text_ids = tuple(token_id for token_id in candidate_ids if token_id >= len(SpecialToken))
    values: dict[SlotKey, tuple[SlotValue | None, float]] = {}
    unused_domains = list(domains)
    active_domain = None
    delimiter, _, _ = yield (SpecialToken.DOMAIN, SpecialToken.ACT)
    while delimiter == SpecialToken.DOMAIN:
        domain_end_ids: tuple[int, ...] = (SpecialToken.ACT,)
        if len(unused_domains) > 1:
            domain_end_ids = (SpecialToken.DOMAIN, SpecialToken.ACT)
        slot_end_ids = (SpecialToken.SLOT, *domain_end_ids)
        domain_name, delimiter, domain_probability = yield from _parse_name(
            serializer, unused_domains, slot_end_ids
        )
        unused_domains.remove(domain_name)
        active_domain = active_domain or domain_name
        unused_slots = [slot.name for slot in domains[domain_name].state_slots]
        while delimiter == SpecialToken.SLOT:
            slot_name, _, slot_probability = yield from _parse_name(
                serializer, unused_slots, (SpecialToken.IS,)
            )
            unused_slots.remove(slot_name)
            value, delimiter, value_probability = yield from _parse_value(
                serializer, text_ids, slot_end_ids if unused_slots else domain_end_ids, bigrams
            )
            probability = domain_probability * slot_probability * value_probability
            values[domain_name, slot_name] = (value, probability)
            domain_probability = 1.0  # it counts toward the first slot only
    act = None
    if with_act:
        act = yield from _parse_act(serializer, domains.get(active_domain or ""))
    return DecodedLev(active_domain, values, act)


def build_response_grammar(
    serializer: SequenceSerializer, text_ids: tuple[int, ...], placeholders: Collection[str]
) -> Grammar[str]:
    """Parse a template of `text_ids` and distinct `placeholders`; return "" if it is too long."""
    template = ""
    unused_placeholders = sorted(placeholders)
    ids_without_placeholder = (*text_ids, SpecialToken.END)
    ids_with_placeholder = (*ids_without_placeholder, SpecialToken.OPEN)
    for _ in range(MAX_RESPONSE_TOKENS):
        step = yield ids_with_placeholder if unused_placeholders else ids_without_placeholder
        if step.token_id == SpecialToken.END:
            return template.strip()
        if step.token_id == SpecialToken.OPEN:
            name, _, _ = yield from _parse_name(
                serializer, unused_placeholders, (SpecialToken.CLOSE,)
            )
            unused_placeholders.remove(name)
            template = f"{template.rstrip()} [{name}]"
        else:
            template += serializer.tokenizer.decode([step.token_id])
    return ""


def _parse_name(
    serializer: SequenceSerializer, names: Iterable[str], delimiter_ids: tuple[int, ...]
) -> Grammar[tuple[str, int, float]]:
    """Parse one of `names` and one of `delimiter_ids`; return both and the name's probability."""
    names_by_suffix = {serializer.encode_name(name): name for name in names}
    probability = 1.0
    while True:
        allowed_ids = tuple(sorted({suffix[0] for suffix in names_by_suffix if suffix}))
        if () in names_by_suffix:
            allowed_ids += delimiter_ids
        step = yield allowed_ids
        if step.token_id in delimiter_ids:
            return names_by_suffix[()], step.token_id, probability
        probability *= step.probability
        names_by_suffix = {
            suffix[1:]: name
            for suffix, name in names_by_suffix.items()
            if suffix[:1] == (step.token_id,)
        }


def _parse_value(
    serializer: SequenceSerializer,
    text_ids: tuple[int, ...],
    delimiter_ids: tuple[int, ...],
    bigrams: Collection[tuple[int, int]] | None,
) -> Grammar[tuple[SlotValue | None, int, float]]:
    """Parse a value and one of `delimiter_ids`; return both and the value's probability."""
    token_id, probability, _ = yield (*text_ids, SpecialToken.NULL, SpecialToken.DONTCARE)
    if token_id in (SpecialToken.NULL, SpecialToken.DONTCARE):
        delimiter, _, _ = yield delimiter_ids
        value = None if token_id == SpecialToken.NULL else DONT_CARE
        return value, delimiter, probability
    literals = [""]
    for length in range(MAX_VALUE_TOKENS + 1):
        if token_id == SpecialToken.OR:
            literals.append("")
            allowed_ids = text_ids
        else:
            literals[-1] += serializer.tokenizer.decode([token_id])
            next_ids = text_ids
            if bigrams is not None:
                next_ids = tuple(next_id for next_id in text_ids if (token_id, next_id) in bigrams)
            allowed_ids = (*next_ids, SpecialToken.OR, *delimiter_ids)
        step = yield delimiter_ids if length == MAX_VALUE_TOKENS else allowed_ids
        token_id = step.token_id
        if token_id in delimiter_ids:
            break
        probability *= step.probability
    return OneOf.from_literals(map(str.strip, literals)), token_id, probability


def _parse_act(serializer: SequenceSerializer, domain: Domain | None) -> Grammar[DialogueAct]:
    """Parse an intent, an optional ordinal, and any requestable slots of `domain`."""
    unused_slots = [slot.name for slot in domain.requestable_slots] if domain else []
    end_ids = (SpecialToken.END,)
    delimiter_ids = (SpecialToken.SLOT, *end_ids) if unused_slots else end_ids
    intent, delimiter, probability = yield from _parse_name(
        serializer, Intent, (SpecialToken.ROW, *delimiter_ids)
    )
    ordinal = None
    if delimiter == SpecialToken.ROW:
        word, delimiter, _ = yield from _parse_name(serializer, ORDINALS_BY_WORD, delimiter_ids)
        ordinal = ORDINALS_BY_WORD[word]
    requested_slots = []
    while delimiter == SpecialToken.SLOT:
        slot_name, delimiter, _ = yield from _parse_name(
            serializer, unused_slots, delimiter_ids if len(unused_slots) > 1 else end_ids
        )
        unused_slots.remove(slot_name)
        requested_slots.append(slot_name)
    return DialogueAct(Intent(intent), ordinal, tuple(requested_slots), probability)
