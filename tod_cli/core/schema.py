"""The domains, slots and booking rules of a bot.

The field names of these records are the keys of `schema.toml`, which docs/domains.md describes.
"""

from functools import cached_property
from typing import Annotated, Literal

from msgspec import Meta, Struct

from tod_cli.core.inflection import pluralize
from tod_cli.core.slot_types import SLOT_TYPES, SlotType, SlotTypeName
from tod_cli.core.system_act import SystemActType

SCHEMA_FORMAT_VERSION = 2  # adds `filter`, and a `capacity` that is a number or "unlimited"
UNLIMITED = "unlimited"

SlotRole = Literal["search", "book", "tell"]
ClockTime = Annotated[str, Meta(pattern=r"^([01]\d|2[0-3]):[0-5]\d$")]


class Slot(Struct, frozen=True, forbid_unknown_fields=True):
    """A slot of the belief state or, with the role `tell`, a column that users may request."""

    name: str
    """The identifier in belief states, and by default the name of the table column."""
    type: SlotTypeName = "text"
    """The name of the `SlotType` that parses, orders and renders the values."""
    role: SlotRole = "search"
    """`search` for a constraint, `book` for a booking parameter, `tell` for request-only."""
    description: str = ""
    """Documentation for the schema's maintainer."""
    words: tuple[str, ...] = ()
    """Natural-language names of the slot. Responses use the first."""
    units: tuple[str, ...] = ()
    """The unit after a number: singular, plural, then any alternatives."""
    values: tuple[str, ...] = ()
    """The enumerated values, if the schema declares them."""
    synonyms: dict[str, tuple[str, ...]] = {}
    """Alternative surface forms, by value."""
    nouns: dict[str, tuple[str, str]] = {}
    """The singular and plural noun for an entity that has a value, by value."""
    phrase: str = ""
    """The template that realizes a value in a response, such as "in the {}"."""
    question: str = ""
    """The question with which the system requests a value."""
    asks: tuple[str, ...] = ()
    """Utterances that request the slot without naming it, for the user simulator."""
    required: bool = False
    """Whether the slot must be set before an entity is offered."""
    bound: Literal["min", "max"] | None = None
    """Whether a value is an inclusive minimum or maximum instead of an exact match."""
    bounds: bool = False
    """Whether the domain also gets the derived slots `min_NAME` and `max_NAME`."""
    column: str | None = None
    """The column that `bound` applies to, if it is not `name`."""
    currency: str = ""
    """The prefix of an amount in a response."""
    adjective: bool = False
    """Whether a boolean is realized as "is furnished" instead of "has parking"."""
    follows: str | None = None
    """Another time slot. A time earlier than that slot's is on the next day."""
    earliest: ClockTime = "00:00"
    """The time before which an hour without a.m. or p.m. is parsed as p.m."""

    @property
    def value_type(self) -> SlotType:
        """The object that parses, validates, orders and renders this slot's literals."""
        return SLOT_TYPES[self.type]

    @property
    def label(self) -> str:
        """The name of this slot in a response."""
        if self.words:
            return self.words[0]
        return self.name.replace("_", " ").strip()


class BookingRules(Struct, frozen=True, forbid_unknown_fields=True):
    """The parameters that a domain's bookings require, and the limits on their availability."""

    needs: tuple[str, ...] = ()
    """The slots that must be set. An entry `a|b` requires either slot."""
    confirm: bool = True
    """Whether the user must confirm a booking before it is committed."""
    fleet: bool = False
    """Whether the system assigns an entity to each booking, instead of the user choosing one."""
    party: str | None = None
    """The slot whose value counts against `capacity`."""
    nights: str | None = None
    """The slot that holds the length of a stay."""
    minutes: Annotated[int, Meta(gt=0, le=1440)] = 60
    """The duration of a booking that has a start time."""
    capacity: str | Annotated[int, Meta(gt=0)] | None = None
    """A column, one number for all entities, or "unlimited". If unset, a booking is exclusive."""
    opens: str | None = None
    """The column of opening times."""
    closes: str | None = None
    """The column of closing times."""
    function: str | None = None
    """The back-end function that commits a booking, as `file.py:name`."""

    @property
    def capacity_column(self) -> str | None:
        """The column that `capacity` names; None if it is unset, a number or "unlimited"."""
        if isinstance(self.capacity, str) and self.capacity != UNLIMITED:
            return self.capacity
        return None


class Domain(Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    """One kind of entity that users search for or book, such as hotels."""

    name: str
    """The identifier in belief states."""
    slots: dict[str, Slot]
    """The slots of every role, by name."""
    table: str | None = None
    """The table file, relative to the domain directory."""
    key: str = "name"
    """The column that identifies an entity."""
    words: tuple[str, ...] = ()
    """The noun for an entity: singular, plural, then any synonyms."""
    asks: tuple[str, ...] = ()
    """Utterances that activate the domain without naming it, for the user simulator."""
    description: str = ""
    """Documentation for the schema's maintainer."""
    search: str | None = None
    """The back-end function that returns the matching rows, as `file.py:name`."""
    filter: dict[str, str] = {}
    """The value that a row must have, by column. A value `a|b` accepts either."""
    booking: BookingRules | None = None
    """The booking rules, or None if entities cannot be booked."""
    replies: dict[SystemActType, tuple[str, ...]] = {}
    """Response templates by system act, which override the schema's."""

    @cached_property
    def state_slots(self) -> list[Slot]:
        """The slots that a belief state may hold."""
        return [slot for slot in self.slots.values() if slot.role != "tell"]

    @cached_property
    def informable_slots(self) -> list[Slot]:
        """The slots that constrain a search."""
        return [slot for slot in self.slots.values() if slot.role == "search"]

    @cached_property
    def requestable_slots(self) -> list[Slot]:
        """The slots whose values a user may request for an entity."""
        return [slot for slot in self.slots.values() if slot.role != "book" and not slot.column]

    @cached_property
    def identifying_slots(self) -> list[Slot]:
        """The slots that select one entity: its name or, in a timetable, its exact time."""
        time_slots = []
        for slot in self.informable_slots:
            if slot.name == self.key and slot.type == "name":
                return [slot]
            if slot.type == "time" and not (slot.bound or slot.required):
                time_slots.append(slot)
        return time_slots

    @cached_property
    def sortable_slots(self) -> list[Slot]:
        """The requestable slots by which entities can be sorted."""
        return [slot for slot in self.requestable_slots if slot.value_type.is_ordered]

    @cached_property
    def is_timetable(self) -> bool:
        """Whether entities are searched by an earliest or latest time."""
        return any(slot.bound and slot.type == "time" for slot in self.informable_slots)

    @cached_property
    def is_fleet(self) -> bool:
        """Whether the system assigns an entity to each booking."""
        return self.booking is not None and self.booking.fleet

    @cached_property
    def booking_requirements(self) -> list[list[str]]:
        """Lists of slot names. A booking requires one slot of each list."""
        if self.booking is None:
            return []
        return [requirement.split("|") for requirement in self.booking.needs]

    @cached_property
    def booking_slots(self) -> list[Slot]:
        """The slots with the role `book`, and the informable slots that the booking rules name."""
        rules = self.booking or BookingRules()
        rule_slot_names = {rules.party, rules.nights}.union(*self.booking_requirements)
        return [
            slot for slot in self.state_slots if slot.role == "book" or slot.name in rule_slot_names
        ]

    @cached_property
    def date_slots(self) -> list[Slot]:
        """The slots that give a booking's first and last date: the user's, else the entity's."""
        day_slots = self._calendar_day_slots
        if any(slot.role == "book" for slot in day_slots):
            return [slot for slot in day_slots if slot in self.booking_slots or slot.required]
        if informable_day_slots := [slot for slot in day_slots if slot.role == "search"]:
            return informable_day_slots
        # A request-only date schedules a booking only if the entity has its own time too.
        has_own_time = any(slot.role != "book" for slot in self.time_slots)
        return day_slots[:1] if has_own_time else []

    @cached_property
    def time_slots(self) -> list[Slot]:
        """The slots that give a booking's start and end time: the user's, else the entity's."""
        rules = self.booking or BookingRules()
        candidates = []
        for slot in self.slots.values():
            if slot.type == "time" and slot.name not in (rules.opens, rules.closes):
                candidates.append(slot)
        for role in ("book", "search"):
            if slots_with_role := [slot for slot in candidates if slot.role == role]:
                return slots_with_role
        day_slots = self._calendar_day_slots
        has_own_date = bool(day_slots) and all(slot.role != "book" for slot in day_slots)
        return candidates if has_own_date else []

    @cached_property
    def is_scheduled(self) -> bool:
        """Whether a booking has a date, a time or a number of nights."""
        return bool(self.date_slots or self.time_slots or (self.booking and self.booking.nights))

    @property
    def _calendar_day_slots(self) -> list[Slot]:
        return [slot for slot in self.slots.values() if slot.value_type.is_calendar_day]

    def get_noun(self, count: int = 1) -> str:
        """Return the noun for `count` entities of this domain."""
        singular = self.words[0] if self.words else self.name.replace("_", " ")
        if count == 1:
            return singular
        return self.words[1] if len(self.words) > 1 else pluralize(singular)


class Schema(Struct, frozen=True, forbid_unknown_fields=True):
    """The content of `schema.toml`."""

    domains: dict[str, Domain]
    """The domains, by name."""
    format: int = SCHEMA_FORMAT_VERSION
    """The version of the file format."""
    about: str = ""
    """The introduction that a chat starts with."""
    example: str = ""
    """The first utterance that a chat suggests."""
    timeout: Annotated[float, Meta(gt=0, le=25)] = 10
    """The timeout of a call to a back-end function, in seconds."""
    replies: dict[SystemActType, tuple[str, ...]] = {}
    """Response templates by system act, for every domain."""

    def get_state_keys(self) -> list[tuple[str, str]]:
        """Return every (domain, slot) pair that a belief state may hold."""
        keys = []
        for domain_name, domain in self.domains.items():
            keys += [(domain_name, slot.name) for slot in domain.state_slots]
        return keys

    def get_slot_names(self) -> dict[str, list[str]]:
        """Return the names of the belief state's slots, by domain."""
        slot_names = {}
        for domain_name, domain in self.domains.items():
            slot_names[domain_name] = [slot.name for slot in domain.state_slots]
        return slot_names
