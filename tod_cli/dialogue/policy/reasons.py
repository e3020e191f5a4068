"""The policy's own reasons for not carrying out a user act. `kb.failures` has the others."""

from tod_cli.core.schema import Domain
from tod_cli.core.slot_value import SlotValue
from tod_cli.dialogue.dialogue_state import BookingOperation
from tod_cli.kb.failures import FailureReason


class SearchFailed(FailureReason, frozen=True):
    """The back end's search failed with `cause`."""

    cause: FailureReason


class NoMatchAvailable(FailureReason, frozen=True):
    """All `match_count` matches are unavailable, the first because of `first_reason`."""

    domain: Domain
    match_count: int
    first_reason: FailureReason


class NameExcluded(FailureReason, frozen=True):
    """The user asked for `name`, whose entity does not pass the filter of `domain`."""

    domain: Domain
    name: SlotValue


class OrdinalOutOfRange(FailureReason, frozen=True):
    """The user's ordinal exceeds `entity_count`."""

    entity_count: int


class NotSortable(FailureReason, frozen=True):
    """The entities of `domain` have no values to sort by in the requested column."""

    domain: Domain


class OnlyMatch(FailureReason, frozen=True):
    """The focused entity is the only match."""


class LastMatch(FailureReason, frozen=True):
    """The focused entity is the last of several matches."""


class NotBookable(FailureReason, frozen=True):
    """`domain` has no booking rules."""

    domain: Domain


class BookingNotFound(FailureReason, frozen=True):
    """No booking of this conversation matches the user's request."""


class UnknownReference(FailureReason, frozen=True):
    """No booking of this project has the `reference` that the user typed."""

    reference: str


class AlreadyCancelled(FailureReason, frozen=True):
    """The booking with `reference` is no longer active."""

    reference: str | None


class BookingImmutable(FailureReason, frozen=True):
    """`cause` rules out `operation` on an existing booking."""

    operation: BookingOperation
    cause: FailureReason


class FleetUnavailable(FailureReason, frozen=True):
    """No entity in the fleet of `domain` is available in the requested period."""

    domain: Domain


class EntityRemoved(FailureReason, frozen=True):
    """The entity to book has been removed from its table."""


class SameEndpoints(FailureReason, frozen=True):
    """Two place slots of the booking have the same value."""
