"""The errors of bookings and searches, and their reasons as data. `dialogue.nlg` words them."""

from datetime import date, datetime

from msgspec import Struct


class FailureReason(Struct, frozen=True):
    """Why a booking was refused or a search failed."""


class EntityFull(FailureReason, frozen=True):
    """The entity `name` has no capacity left in the requested period."""

    name: str


class InsufficientCapacity(FailureReason, frozen=True):
    """The entity `name` has some capacity left, but less than the party size."""

    name: str
    remaining_capacity: int


class EntityExcluded(FailureReason, frozen=True):
    """The entity `name` does not pass the domain's filter."""

    name: str


class EntityClosed(FailureReason, frozen=True):
    """The booking is outside the opening hours of `name`. One of the two cells may be None."""

    name: str
    opens: str | None
    closes: str | None
    end: datetime | None = None  # set if the booking starts within the hours and ends after them


class DatePassed(FailureReason, frozen=True):
    """The booking would start on `day`, which is before `today`."""

    day: date
    today: date


class TimePassed(FailureReason, frozen=True):
    """The booking would start today, before `now`."""

    now: datetime


class BookingEnded(FailureReason, frozen=True):
    """The existing booking, which started on `day`, is over."""

    day: date
    today: date


class BookingStarted(FailureReason, frozen=True):
    """The existing booking is in progress, so its entity and its start are fixed."""


class EndInPast(FailureReason, frozen=True):
    """The change would move the end of a booking in progress into the past."""


class EndDateBeforeStart(FailureReason, frozen=True):
    """The last date of the booking is before its first."""


class EndTimeNotAfterStart(FailureReason, frozen=True):
    """The end time of the booking is not after its start time."""


class DateOutOfRange(FailureReason, frozen=True):
    """A period that starts on `day` overflows `datetime`."""

    day: date


class InvalidDate(FailureReason, frozen=True):
    """`text` does not denote exactly one date from `today` on."""

    text: str
    today: date


class InvalidCount(FailureReason, frozen=True):
    """The value of `slot_name` is not an integer from 1 to `max_count`."""

    slot_name: str
    max_count: int


class BackendMessage(FailureReason, frozen=True):
    """The back end refused, with its own `message` for the user."""

    message: str


class BackendTimeout(FailureReason, frozen=True):
    """The back end did not return within `timeout_seconds`."""

    timeout_seconds: float


class BackendException(FailureReason, frozen=True):
    """The back end raised an exception. Its text may hold secrets, so only its type is given."""

    type_name: str


class BackendInvalidResult(FailureReason, frozen=True):
    """The back end's search function did not return a list of dicts."""


class BackendMissingKey(FailureReason, frozen=True):
    """The back end returned a row with no value in the key `column`."""

    column: str


class BackendNotLoaded(FailureReason, frozen=True):
    """The booking needs the back end in `directory`, which runs only if the user names it."""

    directory: str


class BackendRequired(FailureReason, frozen=True):
    """The existing booking was made through a back end, and this store has none."""


class BookingRefusedError(Exception):
    """A booking cannot be made, changed or canceled.

    A back end raises it with a message for the user: `BookingRefusedError("we are at lunch")`.
    """

    def __init__(self, reason: FailureReason | str) -> None:
        """Store `reason`. A string is a back end's own message."""
        super().__init__(reason)
        self.reason = reason if isinstance(reason, FailureReason) else BackendMessage(str(reason))


class SearchUnavailableError(Exception):
    """A back end's search failed."""

    def __init__(self, reason: FailureReason) -> None:
        """Store `reason`."""
        super().__init__(reason)
        self.reason = reason
