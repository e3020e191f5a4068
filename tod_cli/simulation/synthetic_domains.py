"""Synthetic domains. Training on many schemas makes the model rely on the schema prompt."""

import random
from datetime import date, timedelta
from functools import cache
from importlib.resources import files
from typing import Any

import msgspec
from msgspec.structs import replace

from tod_cli.core.inflection import pluralize
from tod_cli.core.schema import UNLIMITED, BookingRules, Domain, Schema, Slot, SlotRole
from tod_cli.core.slot_types import SlotTypeName
from tod_cli.core.value_parsing import format_time
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.kb.schema_writer import format_schema
from tod_cli.kb.table_io import Row
from tod_cli.schema_inference.slot_roles import build_slot
from tod_cli.simulation.synthetic_names import generate_name, generate_town_name, generate_word

ROW_COUNT = 60

_LOCATION_SLOT_NAMES = "city city location area town district region neighbourhood".split()
_ENDPOINT_SLOT_NAMES = (("from", "to"), ("origin", "destination"), ("departure", "destination"))


class DomainTemplate(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One table of `domain_templates.toml`. Items in a string are separated by ", "."""

    nouns: str  # what an entity is called
    boolean_slot_names: str  # a name that starts with "is " is an adjective
    price_slot_names: str
    count_slot_names: str = ""
    category_slots: tuple[str, ...] = ()  # each is "alternative slot names: values"
    booking_start: str = ""  # prefix of the booking's date and time slots
    booking_end: str = ""  # prefix of the end date slot, if a booking spans several days
    party_noun: str = ""  # what the party size counts
    is_timetable: bool = False  # entities are trips, which have no names


def generate_synthetic_domain(rng: random.Random, today: date) -> KnowledgeBase:
    """Generate a knowledge base of one domain, or rarely two, with dates from `today` on."""
    domain_count = rng.choice((1, 1, 1, 1, 2))
    domains = {}
    rows_by_domain = {}
    for template in rng.sample(_load_domain_templates(), domain_count):
        domain, rows = SyntheticDomainBuilder(template, rng, today).build()
        domains[domain.name] = domain
        rows_by_domain[domain.name] = rows
    return KnowledgeBase.from_rows(format_schema(Schema(domains), ""), rows_by_domain)


class SyntheticDomainBuilder:
    """Samples the slots and the table of one domain from a `DomainTemplate`."""

    def __init__(self, template: DomainTemplate, rng: random.Random, today: date) -> None:
        self._template = template
        self._rng = rng
        self._today = today
        self._slots: list[Slot] = []
        self._columns: dict[str, list[str]] = {}
        nouns = _split_items(template.nouns)
        self._noun, *self._noun_synonyms = rng.sample(nouns, len(nouns))
        # An SGD-style service has required slots and no bounds.
        self._is_sgd_style = rng.random() < 0.5

    def build(self) -> tuple[Domain, list[Row]]:
        """Sample the domain and its rows. Call this once for each builder."""
        is_timetable = self._template.is_timetable
        key_column = self._add_timetable_slots() if is_timetable else self._add_venue_slots()
        self._add_category_slots()
        self._add_boolean_slots()
        self._add_numeric_slots()
        booking_rules = self._add_booking_slots()
        self._rng.shuffle(self._slots)

        noun_forms = (self._noun, pluralize(self._noun))
        name = _to_snake_case(self._rng.choice(noun_forms))
        name += self._rng.choice(("", "", "_1", "_2", "_3"))
        slots = {slot.name: slot for slot in self._slots}
        words = (*noun_forms, *self._noun_synonyms)
        domain = Domain(name, slots, f"{name}.csv", key_column, words, booking=booking_rules)
        row_cells = zip(*self._columns.values(), strict=True)
        return domain, [dict(zip(self._columns, cells, strict=True)) for cells in row_cells]

    def _add_venue_slots(self) -> str:
        """Add the name, location and contact slots, and return the key column."""
        rng = self._rng
        qualified_name = f"{_to_snake_case(self._noun)}_name"
        key_column = rng.choice(("name", "name", "title", qualified_name, qualified_name))
        name_pattern = rng.choice((f"a {self._noun}", ""))
        self._slots.append(build_slot(key_column, "name", "search"))
        names = [generate_name(rng, name_pattern).title() for _ in range(ROW_COUNT)]
        self._columns[key_column] = names
        if rng.random() < 0.85:
            slot_name = rng.choice(_LOCATION_SLOT_NAMES)
            self._add_slot(
                slot_name, "category", self._generate_towns(), required=self._is_sgd_style
            )
        addresses = [self._generate_address() for _ in range(9)]
        phone_numbers = [f"555-{rng.randint(100, 999)}-{rng.randint(1000, 9999)}" for _ in range(9)]
        self._add_slot(rng.choice(("address", "street_address")), "text", addresses, "tell")
        slot_name = rng.choice(("phone", "phone_number", "contact"))
        self._add_slot(slot_name, "phone", phone_numbers, "tell")
        if rng.random() < 0.5:
            ratings = [f"{rng.uniform(2, 5):.1f}" for _ in range(9)]
            slot_name = rng.choice(("rating", "score", "average_rating"))
            self._add_slot(slot_name, "number", ratings, "tell", bounds=not self._is_sgd_style)
        return key_column

    def _add_timetable_slots(self) -> str:
        """Add the endpoint, date and time slots, and return the key column."""
        rng = self._rng
        towns = self._generate_towns()[:3]
        suffix = rng.choice(("", "_city", "_location", "_town", "_port"))
        # "from" and "to" are slot names only with a suffix.
        name_pairs = _ENDPOINT_SLOT_NAMES if suffix else _ENDPOINT_SLOT_NAMES[1:]
        for endpoint in rng.choice(name_pairs):
            self._add_slot(endpoint + suffix, "place", towns, required=True)
        prefix = rng.choice(("departure", "leaving", "travel", "outbound", "journey"))
        dates = [(self._today + timedelta(rng.randrange(20))).isoformat() for _ in range(2)]
        self._add_slot(f"{prefix}_date", "date", dates, required=True)
        times = [format_time(rng.randrange(60, 270) * 5) for _ in range(ROW_COUNT)]
        if self._is_sgd_style:
            self._add_slot(f"{prefix}_time", "time", times)
        else:
            self._add_slot(f"{prefix}_time", "time", times, bound="min", phrase="leaving {}")
        self._columns["id"] = [f"{self._noun} {index + 1}" for index in range(ROW_COUNT)]
        return "id"

    def _add_category_slots(self) -> None:
        rng = self._rng
        for specification in self._sample_subset(list(self._template.category_slots), 2):
            slot_names, values = specification.split(": ")
            is_required = self._is_sgd_style and rng.random() < 0.3
            slot_name = rng.choice(_split_items(slot_names))
            self._add_slot(slot_name, "category", _split_items(values), required=is_required)
        if rng.random() < 0.15:
            self._add_slot(generate_word(rng), "category", [generate_word(rng) for _ in range(4)])

    def _add_boolean_slots(self) -> None:
        for feature in self._sample_subset(_split_items(self._template.boolean_slot_names), 2):
            is_adjective = feature.startswith("is ")
            prefixed_name = feature if is_adjective else f"has {feature}"
            slot_name = self._rng.choice((feature.removeprefix("is "), prefixed_name))
            self._add_slot(slot_name, "yesno", ["yes", "no"], adjective=is_adjective)

    def _add_numeric_slots(self) -> None:
        rng = self._rng
        allows_bounds = not self._is_sgd_style
        for unit in self._sample_subset(_split_items(self._template.count_slot_names), 2):
            slot_name = rng.choice(("", "", "number of ", "num ")) + unit
            is_required = self._is_sgd_style and rng.random() < 0.3
            has_bounds = allows_bounds and rng.random() < 0.7
            counts = list("12345")
            self._add_slot(slot_name, "number", counts, required=is_required, bounds=has_bounds)
        for slot_name in self._sample_subset(_split_items(self._template.price_slot_names), 1):
            scale = rng.choice((1, 5, 10, 50, 100))
            prices = [str(scale * rng.randint(5, 60)) for _ in range(ROW_COUNT)]
            currency = rng.choice(("", "$", "£"))
            self._add_slot(
                slot_name, "money", prices, "tell", bounds=allows_bounds, currency=currency
            )

    def _add_booking_slots(self) -> BookingRules | None:
        """Add the booking slots, and return the rules, or None if the domain has no booking."""
        rng = self._rng
        booking_slots = self._sample_schedule_slots()
        party_slot_name = None
        if self._template.party_noun:
            prefix = rng.choice(("", "number of "))
            party_slot_name = _to_snake_case(prefix + self._template.party_noun)
            if self._template.is_timetable and self._is_sgd_style and rng.random() < 0.5:
                self._add_slot(party_slot_name, "number", list("1234"))  # a search slot, as in SGD
                return BookingRules(capacity=UNLIMITED)
            booking_slots.append(build_slot(party_slot_name, "number", "book"))
        if not booking_slots:
            return None
        self._slots += booking_slots
        required_names = tuple(slot.name for slot in booking_slots)
        return BookingRules(required_names, party=party_slot_name, capacity=UNLIMITED)

    def _sample_schedule_slots(self) -> list[Slot]:
        """Sample the date and time slots of a booking."""
        template = self._template
        if not template.booking_start:
            return []
        if template.booking_end:
            start_slot = _build_booking_slot(template.booking_start, "date")
            end_slot = _build_booking_slot(template.booking_end, "date")
            return [replace(start_slot, phrase="from {}"), replace(end_slot, phrase="until {}")]
        prefix = template.booking_start if self._rng.random() < 0.6 else ""
        slots = [_build_booking_slot(prefix, "date")]
        if self._rng.random() < 0.7:
            slots.append(_build_booking_slot(prefix, "time"))
        return slots

    def _add_slot(
        self,
        name: str,
        slot_type: SlotTypeName,
        values: list[str],
        role: SlotRole = "search",
        **slot_fields: Any,
    ) -> None:
        """Add a slot with `slot_fields`, and a column whose cells are sampled from `values`."""
        slot = replace(build_slot(_to_snake_case(name), slot_type, role), **slot_fields)
        self._slots.append(slot)
        self._columns[slot.name] = self._rng.choices(values, k=ROW_COUNT)

    def _generate_address(self) -> str:
        house_number = self._rng.randint(1, 2999)
        return f"{house_number} {generate_name(self._rng, 'a street').title()}"

    def _generate_towns(self) -> list[str]:
        return [generate_town_name(self._rng).title() for _ in range(5)]

    def _sample_subset(self, items: list[str], max_count: int) -> list[str]:
        """Sample `max_count` of `items`, or sometimes one fewer."""
        sample_size = self._rng.choice((max_count, max_count, max_count - 1))
        return self._rng.sample(items, min(len(items), sample_size))


@cache
def _load_domain_templates() -> tuple[DomainTemplate, ...]:
    toml_bytes = files(__package__).joinpath("domain_templates.toml").read_bytes()
    return tuple(msgspec.toml.decode(toml_bytes, type=dict[str, DomainTemplate]).values())


def _build_booking_slot(prefix: str, slot_type: SlotTypeName) -> Slot:
    return build_slot(_to_snake_case(f"{prefix} {slot_type}"), slot_type, "book")


def _split_items(text: str) -> list[str]:
    return text.split(", ") if text else []


def _to_snake_case(text: str) -> str:
    return "_".join(text.split())
