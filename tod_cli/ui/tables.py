"""Edits, states, rows and bookings as rich tables. Every cell is `Text`, so nothing is markup."""

import re
from collections.abc import Iterable, Mapping, Sequence

from rich import box
from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Table
from rich.text import Text

from tod_cli.core.belief_state import Edit, State
from tod_cli.core.slot_value import SlotValue
from tod_cli.core.text_normalization import strip_control_characters
from tod_cli.kb.booking_store import Booking
from tod_cli.kb.location import DEFAULT_PROJECT
from tod_cli.kb.table import Table as KbTable

LOW_CONFIDENCE_THRESHOLD = 0.8

_OPERATION_STYLES = {"INS": "bold green", "DEL": "bold red", "SUB": "bold yellow"}
_UNLIMITED_WIDTH = 10_000


class _HeaderWrappingTable(Table):
    """A table that, when too wide, wraps a header like `number_of_beds` before any cell."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        measurement = console.measure(self, options=options.update_width(_UNLIMITED_WIDTH))
        if measurement.maximum > options.max_width:
            for column in self.columns:
                column.header = Text(re.sub("_(?=.)", "_\n", str(column.header)))
        return super().__rich_console__(console, options)


def render_text(value: object, style: str = "") -> Text:
    """Return `value` as text in `style`, with no control characters and no markup."""
    return Text(strip_control_characters(str(value)), style)


def format_value(serialized_value: str | None) -> str:
    """Return `serialized_value` for display: a single literal unescaped, and "-" if unset."""
    if not serialized_value:
        return "-"
    return SlotValue.parse(serialized_value).single_literal or serialized_value


def create_table(*headers: str) -> Table:
    """Return an empty table in the common style, with a column for each of `headers`."""
    empty_table = _HeaderWrappingTable(
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
        header_style="dim",
        border_style="dim",
    )
    for header in headers:
        empty_table.add_column(render_text(header), overflow="fold")
    return empty_table


def create_numeric_table(*headers: str) -> Table:
    """Return an empty table with `headers`, whose columns after the first are right-aligned."""
    numeric_table = create_table(*headers)
    for column in numeric_table.columns[1:]:
        column.justify = "right"
    return numeric_table


def build_edits_table(edits: Iterable[Edit]) -> Table:
    """Tabulate `edits`, highlighting those of low confidence."""
    edits_table = create_table("op", "domain", "slot", "old", "new", "confidence")
    edits_table.columns[-1].justify = "right"
    for edit in edits:
        new_value_cell = Text.assemble(render_text(format_value(edit.new), "bold"))
        if edit.source:
            new_value_cell.append_text(render_text(f" from {' '.join(edit.source)}", "cyan"))
        edits_table.add_row(
            render_text(edit.op, _OPERATION_STYLES[edit.op]),
            render_text(edit.domain),
            render_text(edit.slot),
            render_text(format_value(edit.old), "dim"),
            new_value_cell,
            _render_confidence(edit.confidence),
        )
    return edits_table


def _render_confidence(confidence: float | None) -> Text:
    if confidence is None:
        return render_text("-", "dim")
    return render_text(
        f"{confidence:.2f}", "yellow" if confidence < LOW_CONFIDENCE_THRESHOLD else "dim"
    )


def build_state_table(state: State, edits: Iterable[Edit] = ()) -> Table:
    """Tabulate `state`, one domain a row, with the values that `edits` changed in bold."""
    changed_keys = {edit.key for edit in edits}
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="cyan")
    grid.add_column(overflow="fold")
    for domain_name, slot_values in state.nested().items():
        assignments = []
        for slot_name, value in slot_values.items():
            style = "bold" if (domain_name, slot_name) in changed_keys else ""
            value_text = render_text(format_value(value), style)
            assignments.append(Text.assemble(render_text(f"{slot_name}=", "dim"), value_text))
        grid.add_row(render_text(domain_name), Text("  ").join(assignments))
    return grid


def build_match_counts_table(
    matches: Mapping[str, Sequence[int]], relaxed_counts: Mapping[str, Mapping[str, int]]
) -> Table:
    """Tabulate each domain's number of `matches`, and its `relaxed_counts` by omitted slot."""
    grid = Table.grid(padding=(0, 2))
    for domain_name, row_indices in matches.items():
        noun = "match" if len(row_indices) == 1 else "matches"
        count_cell = render_text(
            f"{len(row_indices):,} {noun}", "bold" if row_indices else "bold red"
        )
        counts_by_slot = relaxed_counts.get(domain_name, {})
        hint = ", ".join(f"{count:,} without {slot}" for slot, count in counts_by_slot.items())
        grid.add_row(render_text(domain_name, "cyan"), count_cell, render_text(hint, "dim"))
    return grid


def build_entities_table(
    kb_table: KbTable, row_indices: Sequence[int], focused_entity_id: str | None
) -> Table:
    """Tabulate the rows of `kb_table` at `row_indices`, with `>` before `focused_entity_id`.

    The rows are numbered as an ordinal such as "the second one" counts them.
    """
    domain = kb_table.domain
    slot_columns = [slot.column or slot.name for slot in domain.informable_slots]
    column_names = dict.fromkeys([domain.key, *slot_columns])
    entities_table = create_table("#", *column_names)
    for ordinal, row_index in enumerate(row_indices, start=1):
        row = kb_table.rows[row_index]
        is_focused = kb_table.get_entity_id(row) == focused_entity_id
        marker = ">" if is_focused else " "
        style = "bold" if is_focused else ""
        cells = [render_text(row[column_name] or "?", style) for column_name in column_names]
        entities_table.add_row(render_text(f"{marker}{ordinal}", "dim"), *cells)
    return entities_table


def build_bookings_table(
    bookings: Iterable[Booking], project_directories: Mapping[str, str | None]
) -> Table:
    """Tabulate `bookings`. `project_directories` maps a project's id to its domain directory."""
    bookings_table = create_table("reference", "status", "domain", "booking", "project")
    for column in bookings_table.columns[:3]:
        column.no_wrap = True
    for booking in bookings:
        project_label = booking.project or "any"
        if project_label != DEFAULT_PROJECT:
            project_label = project_directories.get(project_label) or project_label
        domain_name = booking.reservation.domain
        cells = booking.reference, booking.status, domain_name, booking.description, project_label
        style = "dim" if booking.status == "cancelled" else ""
        bookings_table.add_row(*(render_text(cell, style) for cell in cells))
    return bookings_table
