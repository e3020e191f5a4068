"""A rule-based user whose templates are independent of the user simulator that trains the model."""

import random
import re
from datetime import date, timedelta

from tod_cli.api import Chat, TurnResult
from tod_cli.core.schema import Domain
from tod_cli.core.slot_value import OneOf
from tod_cli.core.system_act import SystemActType
from tod_cli.dialogue.event_log import EventLog
from tod_cli.dialogue.policy.reasons import NoMatchAvailable
from tod_cli.dialogue.policy.system_acts import RefuseBooking, Request, SystemAct
from tod_cli.inference.protocols import ConversationModel
from tod_cli.kb.booking_store import BookingStore
from tod_cli.kb.failures import EntityClosed
from tod_cli.kb.table_io import Row

OPENING_TEMPLATES = (
    "I'm on the hunt for a {}",
    "sort me out with a {}",
    "point me to a {} would you",
    "{} wanted",
)
QUESTION_TEMPLATES = ("remind me, their {}?", "I'll be needing the {}", "mind telling me the {}?")
DIGRESSIONS = ("another one", "list them", "help", "zxqv plmk", None, None)
REFERENCE_PATTERN = re.compile(r"\b[A-Z]{2}\d[A-Z\d]{5}\b")
INFORMING_ACTS = (
    SystemActType.ANSWER,
    SystemActType.OFFER,
    SystemActType.DESCRIBE,
    SystemActType.NARROW,
)
LUNCH_TIME = "13:00"
DINNER_TIME = "19:00"
QUANTITY = "2"
MAX_BOOKING_QUESTION_COUNT = 4
CANCELLATION_PROBABILITY = 0.3


class ScriptedUser:
    """One task in one chat: find an entity, ask about it, book it, and sometimes cancel."""

    def __init__(
        self, model: ConversationModel, domain: Domain, rng: random.Random, today: date
    ) -> None:
        """Sample a goal in `domain` from `rng`, for a chat with `model` on the date `today`."""
        self.transcript: list[str] = []
        self.false_statement_count = 0
        self._domain = domain
        self._rng = rng
        self._kb = model.kb
        self._table = model.kb.tables[domain.name]
        self._bookings = BookingStore.open_in_memory()
        self._chat = Chat(model, self._bookings, EventLog(), today)
        self._constraints = self._sample_constraints()
        self._booking_details = self._sample_booking_details(today)

    def run_task(self) -> str | None:
        """Hold the conversation. Return the reason that the task failed, or None on success."""
        entity = self._find_entity()
        if entity is None or not self._is_matching_entity(entity):
            return "no matching entity"
        if not self._request_slot(entity):
            return "request not answered"
        self._make_booking()
        reservations = [
            booking.reservation for booking in self._bookings.list_active_bookings(self._chat.id)
        ]
        actual = [(reservation.name, reservation.details) for reservation in reservations]
        if actual != [(entity[self._domain.key], self._booking_details)]:
            return "not booked as requested"
        if self._rng.random() < CANCELLATION_PROBABILITY:
            self._send_utterance("cancel that")
            self._send_utterance("yes")
            if self._bookings.list_active_bookings(self._chat.id):
                return "not canceled"
        return None

    def _sample_constraints(self) -> dict[str, str]:
        entity = self._rng.choice(self._table.rows)
        informable = self._domain.informable_slots
        optional = [slot for slot in informable if slot.type == "category" and not slot.required]
        slots = [slot for slot in informable if slot.required]
        slots.extend(self._rng.sample(optional, min(len(optional), 2)))
        constraints = {}
        for slot in slots:
            value = entity[slot.name]
            if value:
                literal = self._kb.normalize_literal(self._domain.name, slot.name, value)
                constraints[slot.name] = literal
        return constraints

    def _sample_booking_details(self, today: date) -> dict[str, str]:
        booking_date = today + timedelta(self._rng.randint(1, 6))
        values_by_type = {
            "day": f"{booking_date:%A}".lower(),
            "date": booking_date.isoformat(),
            "time": LUNCH_TIME,
            "number": QUANTITY,
        }
        slot_names = [alternatives[0] for alternatives in self._domain.booking_requirements]
        return {name: values_by_type[self._domain.slots[name].type] for name in slot_names}

    def _find_entity(self) -> Row | None:
        phrases = [self._format_value(name, value) for name, value in self._constraints.items()]
        opening = self._rng.choice(OPENING_TEMPLATES).format(self._domain.get_noun())
        result = self._send_utterance(f"{opening}: {', '.join(phrases)}")
        digression = self._rng.choice(DIGRESSIONS)
        if digression:
            self._send_utterance(digression)
        elif result.entity is not None:
            return result.entity
        listed = self._send_utterance("list them").dialogue_state.listed_entities.get(
            self._domain.name, ()
        )
        if len(listed) > 1:
            return self._send_utterance(self._rng.choice(("the second one", "2"))).entity
        return self._send_utterance("the first one").entity

    def _is_matching_entity(self, entity: Row) -> bool:
        row_index = self._table.find_row_index(self._table.get_entity_id(entity))
        constraints = {name: OneOf((literal,)) for name, literal in self._constraints.items()}
        return row_index in self._table.search(constraints)

    def _request_slot(self, entity: Row) -> bool:
        """Ask for one slot of `entity`, if it has any. Return False if the answer is missing."""
        slots = [
            slot
            for slot in self._domain.requestable_slots
            if slot.role == "tell" and slot.type in ("text", "phone") and entity[slot.name]
        ]
        if not slots:
            return True
        slot = self._rng.choice(slots)
        question = self._rng.choice(QUESTION_TEMPLATES).format(slot.label)
        return entity[slot.name] in self._send_utterance(question).reply

    def _make_booking(self) -> None:
        details = self._booking_details
        result = self._send_utterance("book it")
        for _ in range(MAX_BOOKING_QUESTION_COUNT):
            system_act = result.system_acts[0]
            requested_slots = system_act.slots if isinstance(system_act, Request) else ()
            requested = [name for name in details if self._domain.slots[name] in requested_slots]
            if not requested:
                break
            answer = details[requested[0]]
            if len(requested) > 1 or answer != QUANTITY:
                answer = self._format_value(requested[0], answer)
            result = self._send_utterance(answer)
        if _is_refused_as_closed(result.system_acts[0]):
            details |= {name: DINNER_TIME for name, value in details.items() if value == LUNCH_TIME}
            self._send_utterance(f"{DINNER_TIME} then")
        self._send_utterance("yes")

    def _format_value(self, slot_name: str, value: str) -> str:
        slot = self._domain.slots[slot_name]
        if slot.type == "yesno":
            return slot.label if value == "yes" else f"no {slot.label}"
        if slot.type == "place":
            return slot.phrase.replace("{}", value)
        if len(slot.units) > 1:
            return f"{value} {slot.units[1]}"
        return "1pm" if value == LUNCH_TIME else value

    def _send_utterance(self, utterance: str) -> TurnResult:
        result = self._chat.say(utterance)
        self.transcript.extend([f"user: {utterance}", f"system: {result.reply}"])
        self.false_statement_count += self._count_false_statements(result)
        return result

    def _count_false_statements(self, result: TurnResult) -> int:
        """Count unknown references, bookings that do not exist and numbers with no source."""
        references = {booking.reference for booking in self._bookings.list_bookings()}
        has_unknown_reference = not references.issuperset(REFERENCE_PATTERN.findall(result.reply))
        has_false_booking = "have booked" in result.reply and not references
        return has_unknown_reference + has_false_booking + self._has_unsupported_number(result)

    def _has_unsupported_number(self, result: TurnResult) -> bool:
        action = result.response_plan
        if action.act_type not in INFORMING_ACTS:
            return False
        match_count = len(self._table.search(action.constraints))
        cells = (result.entity or {}).values()
        constraint_texts = [value.serialize() for value in action.constraints.values()]
        supported_text = " ".join([*cells, *constraint_texts, str(match_count)])
        numbers = re.findall(r"\d+", result.reply.replace(",", ""))
        return any(number.strip("0") not in supported_text for number in numbers)


def _is_refused_as_closed(system_act: SystemAct) -> bool:
    """Return whether `system_act` refuses a booking that is outside the opening hours."""
    if not isinstance(system_act, RefuseBooking):
        return False
    reason = system_act.reason
    if isinstance(reason, NoMatchAvailable):
        reason = reason.first_reason
    return isinstance(reason, EntityClosed)
