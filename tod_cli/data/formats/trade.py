"""The format of WOZ 2.0 (Mrkšić et al. 2017), which TRADE's `*_dials.json` uses for MultiWOZ."""

from typing import Any

import msgspec

from tod_cli.core.dialogue import Dialogue
from tod_cli.core.schema import Domain, Slot
from tod_cli.data.archive import CorpusFile
from tod_cli.data.formats import multiwoz
from tod_cli.data.formats.native import drop_none_values
from tod_cli.data.formats.turn_pairing import Utterance, pair_utterances
from tod_cli.data.json_io import read_value
from tod_cli.data.record_validation import validate_record

WOZ_DOMAIN = "restaurant"  # WOZ 2.0's slot names have no domain prefix


class _BeliefRecord(msgspec.Struct):
    slots: list[tuple[str, str]]
    act: str = "inform"


class _TurnRecord(msgspec.Struct):
    transcript: str
    system_transcript: str = ""  # precedes `transcript`
    belief_state: list[_BeliefRecord] | None = None


class _DialogueRecord(msgspec.Struct):
    dialogue: list[_TurnRecord]
    dialogue_idx: str | int | None = None


class _OntologyRecord(msgspec.Struct):
    informable: dict[str, list[str]]
    requestable: list[str] = []


def parse_dialogue(record: Any, location: str, default_id: str) -> Dialogue:
    """Convert the decoded JSON `record`, whose id is `default_id` if it has none.

    Errors name `location`.
    """
    fields = validate_record(record, _DialogueRecord, location)
    dialogue_id = default_id if fields.dialogue_idx is None else str(fields.dialogue_idx)
    utterances = []
    for turn in fields.dialogue:
        utterances.append(Utterance(is_user=False, text=turn.system_transcript))
        utterances.append(_parse_user_utterance(turn))
    return pair_utterances(dialogue_id, utterances, {})


def read_domain(ontology_file: CorpusFile) -> Domain:
    """Build the restaurant domain from WOZ 2.0's `ontology_file`."""
    ontology = validate_record(read_value(ontology_file), _OntologyRecord, str(ontology_file))
    slots = [_create_slot(name, role="tell") for name in ontology.requestable]
    for name, values in ontology.informable.items():
        if name != "request":
            slots.append(_create_slot(name, type="category", values=tuple(values)))
    return Domain(WOZ_DOMAIN, {slot.name: slot for slot in slots})


def _create_slot(source_name: str, **slot_fields: Any) -> Slot:
    name = multiwoz.normalize_slot_name(source_name)
    words = () if name == source_name else (source_name,)
    return Slot(name, words=words, **slot_fields)


def _parse_user_utterance(turn: _TurnRecord) -> Utterance:
    if turn.belief_state is None:
        return Utterance(is_user=True, text=turn.transcript)
    requested_slots = []
    labels = []
    for belief in turn.belief_state:
        for qualified_name, value in belief.slots:
            if belief.act == "request":
                requested_slots.append(multiwoz.normalize_slot_name(value))
            else:
                domain, _, slot = qualified_name.rpartition("-")
                labels.append((domain or WOZ_DOMAIN, slot, value))
    extra = drop_none_values(requests=requested_slots or None)
    state = multiwoz.build_state(labels)
    return Utterance(is_user=True, text=turn.transcript, state=state, extra=extra)
