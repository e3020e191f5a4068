"""The content of a response. Trained response decoders depend on its tokens and `kb_state`."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from tod_cli.core.schema import Domain
from tod_cli.core.slot_value import SlotValue
from tod_cli.core.system_act import SystemActType
from tod_cli.kb.booking_store import Booking
from tod_cli.kb.table_io import Row

_MATCH_THRESHOLDS = (0, 1, 3)
_TIMETABLE_MATCH_THRESHOLDS = (0, 5, 10)
_MATCH_BUCKET_COUNT = 5


@dataclass(frozen=True, slots=True)
class BookingOutcome:
    """A turn's effect on the booking store."""

    status: Literal["booked", "changed", "cancelled", "failed"]
    after: Booking | None = None
    before: Booking | None = None
    reason: str | None = None


@dataclass(frozen=True, slots=True)
class ResponsePlan:
    """The act type of a response, and the text of the placeholders that its template may use."""

    act_type: SystemActType
    domain: Domain | None = None
    values: Mapping[str, str] = field(default_factory=dict)  # by placeholder name
    required_placeholders: tuple[str, ...] = ()
    constraints: Mapping[str, SlotValue] = field(default_factory=dict)  # those of `match_count`
    match_count: int | None = None  # None unless a table was searched
    entity: Row | None = None
    booking_outcome: BookingOutcome | None = None
    suffix: str = ""  # the text of the further system acts, which follows the template
    is_available: bool = True  # if False, the response must not offer to book `entity`

    @property
    def kb_state(self) -> int:
        """One of 15: (no query, 0, up to T1, up to T2, more) x (no booking, failed, booked)."""
        match_bucket = 0
        if self.match_count is not None:
            is_timetable = self.domain and self.domain.is_timetable
            thresholds = _TIMETABLE_MATCH_THRESHOLDS if is_timetable else _MATCH_THRESHOLDS
            match_bucket = 1 + bisect_left(thresholds, self.match_count)
        booking_bucket = 0
        if self.booking_outcome:
            booking_bucket = 1 if self.booking_outcome.status == "failed" else 2
        return _MATCH_BUCKET_COUNT * booking_bucket + match_bucket

    @property
    def system_act_tokens(self) -> tuple[str, ...]:
        """The act type, domain and required placeholders, which condition the response decoder."""
        domain_names = [self.domain.name] if self.domain else []
        return (self.act_type, *domain_names, *self.required_placeholders)
