"""Splitting a column whose cells hold two values: a date and a time, or a range of times."""

import re
from collections.abc import Sequence
from dataclasses import replace

from tod_cli.kb.cell_parsing import RawTable, is_unknown, parse_time
from tod_cli.schema_inference.column_types import split_header

_TIMESTAMP = re.compile(r"(?P<date>.{6,}?),?[ T](?P<time>\d\d?:\d\d(?::00)?(?: ?[AaPp][Mm])?)")
_START_WORDS = {"start", "starts", "when", "date", "datetime", "time", "slot", "appointment"}
_FILLER_WORDS = {"and", "at"}
_CLOCK_TIME = r"\d\d?(?:[:.]\d\d)? ?[ap]m|\d\d?[:.]\d\d"
_TIME_RANGE = re.compile(rf"({_CLOCK_TIME}) ?(?:[-\u2013\u2014]|to) ?({_CLOCK_TIME})", re.I)
HOURS_HEADER = re.compile(r"(?:(?:opening|open|business) )?hours|open|opening times?")
_PERIOD_HEADER = re.compile(r"times?|(?:time ?)?slot|period|session(?: time)?")


def split_start_timestamp(table: RawTable) -> RawTable:
    """Return `table` with a column such as "Start: 2027-03-25 09:00" as "date" and "time"."""
    for header, cells in table.columns.items():
        words = set(split_header(header)) - _FILLER_WORDS
        other_headers = {other.lower() for other in table.columns if other != header}
        if not words <= _START_WORDS or other_headers & {"date", "time"}:
            continue
        if split_columns := _split_cells(cells):
            return _replace_column(table, header, split_columns)
    return table


def split_time_ranges(table: RawTable) -> RawTable:
    """Return `table` with "09:00-17:00" cells as "opens" and "closes", or "start" and "end"."""
    for header, cells in table.columns.items():
        words = " ".join(split_header(header))
        if HOURS_HEADER.fullmatch(words):
            names = ("opens", "closes")
        elif _PERIOD_HEADER.fullmatch(words):
            names = ("start", "end")
        else:
            continue
        is_name_taken = any(other.lower() in names for other in table.columns)
        if not is_name_taken and (split_columns := _split_ranges(cells, *names)):
            table = _replace_column(table, header, split_columns)
    return table


def _replace_column(
    table: RawTable, header: str, replacements: dict[str, Sequence[str]]
) -> RawTable:
    columns: dict[str, Sequence[str]] = {}
    for other, cells in table.columns.items():
        columns |= replacements if other == header else {other: cells}
    return replace(table, columns=columns)


def _split_ranges(cells: Sequence[str], start_name: str, end_name: str) -> dict[str, Sequence[str]]:
    """Return the start and end columns of `cells`, or {} unless they are ranges of times."""
    starts = []
    ends = []
    for cell in cells:
        time_range = _TIME_RANGE.fullmatch(cell)
        if not time_range and not is_unknown(cell):
            return {}
        # Without "pm" at its start, "1:00-2:00 pm" could begin in the morning or the afternoon.
        if time_range and time_range[1][-1].isdigit() != time_range[2][-1].isdigit():
            return {}
        starts.append(time_range[1].replace(".", ":") if time_range else "")
        ends.append(time_range[2].replace(".", ":") if time_range else "")
    return {start_name: starts, end_name: ends} if any(starts) else {}


def _split_cells(cells: Sequence[str]) -> dict[str, Sequence[str]]:
    """Return the date and time columns of `cells`, or {} unless they are timestamps."""
    dates = []
    times = []
    for cell in cells:
        timestamp = _TIMESTAMP.fullmatch(cell)
        if not timestamp and not is_unknown(cell):
            return {}
        dates.append(timestamp["date"] if timestamp else "")
        times.append(timestamp["time"] if timestamp else "")
    if set(map(parse_time, set(times))) <= {None, "00:00"}:
        return {}
    return {"date": dates, "time": times}
