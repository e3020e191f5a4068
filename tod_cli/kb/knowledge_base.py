"""The knowledge base: a domain directory's schema and tables, and the normalization of values."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import cached_property
from pathlib import Path

import msgspec

from tod_cli.core.belief_state import State
from tod_cli.core.errors import TodError, format_suggestion
from tod_cli.core.schema import Domain, Schema, Slot
from tod_cli.core.slot_value import DONT_CARE, OneOf, SlotValue
from tod_cli.core.text_normalization import normalize_alphanumeric
from tod_cli.core.value_parsing import parse_time
from tod_cli.kb.calendar import REFERENCE_DATE, Calendar
from tod_cli.kb.failures import SearchUnavailableError
from tod_cli.kb.fuzzy_matching import FuzzyMatcher, normalize_match_key
from tod_cli.kb.index_builder import build_index
from tod_cli.kb.location import ORIGIN_FILE, find_origin
from tod_cli.kb.schema_io import parse_schema, read_schema
from tod_cli.kb.schema_writer import format_schema
from tod_cli.kb.table import RowIndices, SortOrder, Table
from tod_cli.kb.table_columns import list_required_columns
from tod_cli.kb.table_index import open_index
from tod_cli.kb.table_io import Row, write_table

SCHEMA_FILE = "schema.toml"


class KnowledgeBase:
    """A schema with the entity table of each domain that has one."""

    def __init__(
        self,
        schema: Schema,
        schema_text: str,
        tables: Mapping[str, Table],
        directory: Path | None = None,
    ) -> None:
        """Hold `schema`, the `schema_text` that it was parsed from, and `tables` by domain.

        `directory` is the resolved path that they were read from, if any.
        """
        self.schema = schema
        self.schema_text = schema_text
        self.tables = tables
        self.directory = directory
        self._calendar = Calendar()

    @classmethod
    def open(cls, directory: Path) -> KnowledgeBase:
        """Read the schema and the tables in `directory`."""
        if not (directory / SCHEMA_FILE).is_file():
            raise TodError(
                f"{directory} is not a domain directory: it has no {SCHEMA_FILE}. Give --domain a "
                "directory that has one, such as the domain/ that `tod data import` writes."
            )
        schema, schema_text = read_schema(directory / SCHEMA_FILE)
        tables = {
            domain.name: Table(domain, open_index(domain, directory / domain.table))
            for domain in schema.domains.values()
            if domain.table
        }
        return cls(schema, schema_text, tables, directory.resolve())

    @classmethod
    def from_rows(cls, schema_text: str, rows: Mapping[str, Sequence[Row]]) -> KnowledgeBase:
        """Build a knowledge base from the TOML `schema_text` and each domain's `rows`."""
        schema = parse_schema(schema_text)
        tables = {}
        for name, domain_rows in rows.items():
            tables[name] = _build_table(schema.domains[name], domain_rows)
        return cls(schema, schema_text, tables)

    @classmethod
    def without_tables(cls, domains: Iterable[Domain], comment: str) -> KnowledgeBase:
        """Build a knowledge base of `domains` with no rows; `comment` heads its schema text."""
        schema = Schema({domain.name: domain for domain in domains})
        return cls.from_rows(format_schema(schema, comment), {})

    def write(self, output_directory: Path) -> None:
        """Write the schema and the whole tables to `output_directory`."""
        self._write_schema(output_directory)
        for table in self.tables.values():
            write_table(output_directory / str(table.domain.table), table.rows)

    def write_model_copy(self, output_directory: Path) -> None:
        """Write to `output_directory` the schema, the columns that it names, and its origin."""
        self._write_schema(output_directory)
        column_keys_by_file: dict[str, set[str]] = {}  # several domains may share one file
        for table in self.tables.values():
            column_keys = column_keys_by_file.setdefault(str(table.domain.table), set())
            column_keys.update(map(normalize_alphanumeric, list_required_columns(table.domain)))
        for table in self.tables.values():
            file_name = str(table.domain.table)
            rows = _select_columns(table, column_keys_by_file[file_name])
            write_table(output_directory / file_name, rows)
        if self.directory and (origin := find_origin(self.directory)):
            (output_directory / ORIGIN_FILE).write_bytes(msgspec.json.encode(origin))

    def set_today(self, today: date) -> None:
        """Count relative dates, such as cells with no year, from `today` on this thread."""
        self._calendar.today = today
        for table in self.tables.values():
            table.calendar.today = today

    def start_turn(self, today: date) -> None:
        """Prepare for a turn on `today`, in which a search calls its back end again."""
        self.set_today(today)
        for table in self.tables.values():
            table.clear_turn_cache()

    def get_searchable_table(self, domain: str | None) -> Table | None:
        """Return the table of `domain`, unless it has none or its rows are a fleet."""
        table = self.tables.get(domain or "")
        return table if table and not table.domain.is_fleet else None

    def find_matches(
        self, state: State, order: Mapping[str, SortOrder] | None = None
    ) -> dict[str, RowIndices]:
        """Return the matching rows of each searchable domain in `state`, in its `order`."""
        matches = {}
        for domain in dict.fromkeys(domain for domain, _ in state):
            table = self.get_searchable_table(domain)
            if table is None:
                continue
            domain_order = order.get(domain) if order else None
            with suppress(SearchUnavailableError):
                matches[domain] = table.search_cached(state.get_domain_values(domain), domain_order)
        return matches

    def parse_value(
        self, domain: str, slot_name: str, text: str, today: date | None = None
    ) -> SlotValue:
        """Parse and normalize `text`, as a person or a label wrote it, for a slot of `domain`.

        A `|` separates alternatives, unless the whole of `text` is a value of `slot_name`.
        Relative dates count from `today`.
        """
        value = SlotValue.parse(text)
        if len(value.literals) > 1:
            matcher = self.get_matcher(domain, self.schema.domains[domain].slots[slot_name])
            if _is_single_literal(text, value, matcher):
                value = OneOf((text,))
        return self.normalize_value(domain, slot_name, value, today)

    def normalize_value(
        self, domain: str, slot_name: str, value: SlotValue, today: date | None = None
    ) -> SlotValue:
        """Return `value` with `normalize_literal` applied to each of its literals."""
        normalized = value.map_literals(
            lambda literal: self.normalize_literal(domain, slot_name, literal, today)
        )
        return DONT_CARE if normalized.single_literal == DONT_CARE.serialize() else normalized

    def normalize_literal(
        self, domain: str, slot_name: str, literal: str, today: date | None = None
    ) -> str:
        """Spell `literal` as the slot's type or table does; if neither knows it, lower-case it.

        Relative dates count from `today`.
        """
        slot = self.schema.domains[domain].slots[slot_name]
        literal = _normalize_case_and_spacing(literal)
        if normalize_alphanumeric(literal) == DONT_CARE.serialize():
            return DONT_CARE.serialize()
        if slot.value_type.is_parsed:
            today = today or self._calendar.today or REFERENCE_DATE
            return slot.value_type.parse(literal, today, parse_time(slot.earliest) or 0) or literal
        matches = self.get_matcher(domain, slot).match(literal)
        return matches[0] if len(matches) == 1 else literal

    def get_validation_error(self, domain: str, slot_name: str, value: SlotValue) -> str | None:
        """Return why the normalized `value` is outside the schema, with the remedy, or None."""
        slot = self.schema.domains[domain].slots[slot_name]
        allowed_literals = self.get_matcher(domain, slot).values if slot.values else None
        for literal in value.literals:
            if literal == DONT_CARE.serialize():
                continue
            problem = f'"{literal}" is not a value of {slot_name}.'
            if allowed_literals and literal not in allowed_literals:
                return f"{problem} {format_suggestion(literal, allowed_literals)}"
            if not slot.value_type.is_valid(literal):
                return f"{problem} Write it like {slot.value_type.example}."
        return None

    def get_matcher(self, domain: str, slot: Slot) -> FuzzyMatcher:
        """Return the matcher for the known values of `slot` in `domain`."""
        if domain in self.tables and slot.role != "book":
            return self.tables[domain].get_matcher(slot)
        if slot.type == "place":
            return self._place_matcher
        return FuzzyMatcher(slot.values, slot.synonyms)

    def get_value_choices(self, domain: str, slot: Slot) -> Sequence[str]:
        """Return the literals to offer as completions for `slot` in `domain`."""
        choices = slot.value_type.choices
        return self.get_matcher(domain, slot).values if choices is None else choices

    def get_display_value(self, literal: str) -> str:
        """Return `literal` in its table's letter case, if a table has it."""
        return self._display_values.get(literal, literal)

    def has_value(self, literal: str) -> bool:
        """Return whether `literal` is a name, a place or a category in any table."""
        return literal in self._display_values

    def list_display_values(self) -> list[str]:
        """Return every name, place and category in the tables, in their letter case."""
        return list(self._display_values.values())

    def find_entity_domains(self, name: str) -> list[Domain]:
        """Return the domains that have an entity that matches `name`."""
        return [
            table.domain
            for table, slot in self._table_slots
            if slot.name == table.domain.key and table.get_matcher(slot).match(name)
        ]

    def _write_schema(self, output_directory: Path) -> None:
        output_directory.mkdir(parents=True, exist_ok=True)
        (output_directory / SCHEMA_FILE).write_text(self.schema_text, encoding="utf-8")

    @property
    def _table_slots(self) -> list[tuple[Table, Slot]]:
        """Each informable slot that has a table, with that table."""
        table_slots = []
        for table in self.tables.values():
            table_slots += [(table, slot) for slot in table.domain.informable_slots]
        return table_slots

    @cached_property
    def _display_values(self) -> dict[str, str]:
        """The cells of every name, place and category column, by their lower-case form."""
        display_values: dict[str, str] = {}
        for table, slot in self._table_slots:
            if slot.type == "category" or slot.value_type.is_proper_name:
                cells = table.get_distinct_cells(slot)
                display_values.update(zip(map(str.lower, cells), cells, strict=True))
        return display_values

    @cached_property
    def _place_matcher(self) -> FuzzyMatcher:
        """The matcher of a place slot with no column: any name or place in any table."""
        generic_words: list[str] = []
        for domain in self.schema.domains.values():
            generic_words += domain.words
        values = []
        synonyms = {}
        for table, slot in self._table_slots:
            if slot.value_type.is_proper_name:
                values += table.get_matcher(slot).values
                synonyms.update(slot.synonyms)
        return FuzzyMatcher(values, synonyms, generic_words)


def _normalize_case_and_spacing(text: str) -> str:
    return " ".join(text.lower().split())


def _is_single_literal(text: str, disjunction: SlotValue, matcher: FuzzyMatcher) -> bool:
    """Return whether `text`, which parses as `disjunction`, is one value of `matcher` instead.

    With the values `salt`, `vinegar` and `salt | vinegar`, only the exact spelling of the third
    denotes it, so that `salt|vinegar` still denotes the other two.
    """
    candidates = matcher.match_exact(normalize_match_key(text))
    if _normalize_case_and_spacing(text) in map(_normalize_case_and_spacing, candidates):
        return True
    if not any(len(SlotValue.parse(candidate).literals) > 1 for candidate in candidates):
        return False
    return not all(matcher.has_exact_match(literal.strip()) for literal in disjunction.literals)


def _build_table(domain: Domain, rows: Sequence[Row]) -> Table:
    """Index `rows`, giving each one every column of `domain` and of the other rows."""
    columns: dict[str, str] = {}
    for row in rows:
        columns.update(row)
    empty_row = dict.fromkeys([*columns, *list_required_columns(domain)], "")
    complete_rows = [{**empty_row, **row} for row in rows]
    return Table(domain, build_index(domain, list(enumerate(complete_rows, start=1))))


def _select_columns(table: Table, column_keys: set[str]) -> Sequence[Row]:
    """Return the rows of `table` with the columns whose normalized name is in `column_keys`."""
    all_columns = table.rows[0] if table.rows else {}
    columns = [column for column in all_columns if normalize_alphanumeric(column) in column_keys]
    rows = []
    for row in table.rows:
        rows.append({column: row[column] for column in columns})
    for row_index in table.find_rows_by_name(""):
        rows[row_index][table.domain.key] = ""  # the index generated it from the row's position
    return rows
