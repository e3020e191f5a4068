"""The wording of failure reasons. Each phrase can follow "because" or "Sorry,"."""

from collections.abc import Callable
from datetime import date
from typing import Any

from msgspec.structs import asdict

from tod_cli.core.date_parsing import format_date
from tod_cli.dialogue.nlg.realization import SurfaceRealizer
from tod_cli.dialogue.policy import reasons
from tod_cli.kb import failures
from tod_cli.kb.failures import FailureReason
from tod_cli.kb.knowledge_base import KnowledgeBase

# `str.format` templates over the fields of the reason.
_TEMPLATES: dict[type[FailureReason], str] = {
    failures.EntityFull: "{name} is full then",
    failures.InsufficientCapacity: "{name} has room for only {remaining_capacity} then",
    failures.EntityExcluded: "{name} is not available",
    failures.BookingStarted: "that booking has already started",
    failures.EndInPast: "it would end in the past",
    failures.EndDateBeforeStart: "it would end before it starts",
    failures.EndTimeNotAfterStart: "it would not end after it starts",
    failures.DateOutOfRange: "{day} is outside the supported range of dates",
    failures.InvalidCount: "{slot_name} must be a whole number from 1 to {max_count}",
    failures.BackendMessage: "{message}",
    failures.BackendTimeout: "the back end did not answer within {timeout_seconds:g} seconds",
    failures.BackendException: "the back end failed with {type_name}",
    failures.BackendInvalidResult: "the back end did not answer with a list of rows",
    failures.BackendMissingKey: "the back end gave a row with no {column}",
    failures.BackendNotLoaded: "its back end runs only with tod chat --domain {directory}",
    failures.BackendRequired: "it was made through a back end, which needs tod chat --domain",
    reasons.OnlyMatch: "that is the only match",
    reasons.LastMatch: "that was the last match",
    reasons.BookingNotFound: (
        "this conversation has no such booking. For an earlier one, give me its reference"
    ),
    reasons.UnknownReference: "I have no booking with the reference {reference}",
    reasons.AlreadyCancelled: "booking {reference} is cancelled already",
    reasons.EntityRemoved: "it is no longer in the table",
    reasons.SameEndpoints: "it would start and end at the same place",
}


def _format_closed(reason: failures.EntityClosed) -> str:
    if reason.opens is None:
        hours = f"until {reason.closes}"
    elif reason.closes is None:
        hours = f"from {reason.opens}"
    else:
        hours = f"from {reason.opens} to {reason.closes}"
    text = f"{reason.name} is open only {hours}"
    return f"{text}, and the booking would last until {reason.end:%H:%M}" if reason.end else text


def _format_time_passed(reason: failures.TimePassed) -> str:
    today = reason.now.date()
    return f"that time has passed: it is {reason.now:%H:%M} on {format_date(today, today)}"


def _format_invalid_date(reason: failures.InvalidDate) -> str:
    example = format_date(reason.today, reason.today)
    return f'"{reason.text}" is not one upcoming date, such as {example}'


def _format_no_match_available(reason: reasons.NoMatchAvailable) -> str:
    matches = f"{reason.match_count} matching {reason.domain.get_noun(reason.match_count)}"
    return f"none of the {matches} is available (for example, {format_reason(reason.first_reason)})"


def _format_ordinal_out_of_range(reason: reasons.OrdinalOutOfRange) -> str:
    verb = "is" if reason.entity_count == 1 else "are"
    return f"there {verb} only {reason.entity_count} to choose from"


def _format_immutable(reason: reasons.BookingImmutable) -> str:
    participle = "cancelled" if reason.operation == "cancel" else "changed"
    return f"{format_reason(reason.cause)}, so it cannot be {participle}"


_FORMATTERS: dict[type[FailureReason], Callable[[Any], str]] = {
    failures.EntityClosed: _format_closed,
    failures.DatePassed: lambda reason: f"{format_date(reason.day, reason.today)} has passed",
    failures.TimePassed: _format_time_passed,
    failures.BookingEnded: lambda reason: (
        f"the booking for {format_date(reason.day, reason.today)} has passed"
    ),
    failures.InvalidDate: _format_invalid_date,
    reasons.SearchFailed: lambda reason: (
        f"I cannot search just now, because {format_reason(reason.cause)}"
    ),
    reasons.NoMatchAvailable: _format_no_match_available,
    reasons.OrdinalOutOfRange: _format_ordinal_out_of_range,
    reasons.NotSortable: lambda reason: (
        f"I cannot put the {reason.domain.get_noun(2)} in that order"
    ),
    reasons.NotBookable: lambda reason: f"I do not book {reason.domain.get_noun(2)}",
    reasons.BookingImmutable: _format_immutable,
    reasons.FleetUnavailable: lambda reason: f"no {reason.domain.get_noun()} is free then",
}


def format_reason(reason: FailureReason) -> str:
    """Return `reason` in English. `NameExcluded` needs `format_act_reason`."""
    if formatter := _FORMATTERS.get(type(reason)):
        return formatter(reason)
    return _TEMPLATES[type(reason)].format_map(asdict(reason))


def format_act_reason(reason: FailureReason, kb: KnowledgeBase, today: date) -> str:
    """Return a system act's `reason` in English, with the user's names spelled as in `kb`."""
    if isinstance(reason, reasons.NameExcluded):
        realizer = SurfaceRealizer(kb, reason.domain, today)
        key_slot = reason.domain.slots[reason.domain.key]
        names = [realizer.format_literal(key_slot, literal) for literal in reason.name.literals]
        reason = failures.EntityExcluded(" or ".join(names))
    return format_reason(reason)
