"""Inferring a column's slot type, and normalizing its cells."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

from tod_cli.core.errors import TodError
from tod_cli.core.slot_types import SlotTypeName
from tod_cli.core.text_normalization import fold_to_ascii, normalize_alphanumeric
from tod_cli.kb import cell_parsing
from tod_cli.kb.cell_parsing import AmbiguousDateError, RawTable

MAX_CATEGORY_COUNT = 1000
MAX_CATEGORY_WORD_COUNT = 4
MAX_CATEGORY_RATIO = 0.6  # of distinct values to cells
MAJORITY_RATIO = 0.6

_PHONE = re.compile(r"\+?[\d ()./-]{7,20}")
_GROUPED_DIGITS = re.compile(r"\d{3}( \d{3,4}){2,3}")
_NUMERIC_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{2,4}")
_CURRENCY_SYMBOL = re.compile("[$£€¥₹]")
_HEADER_KEYWORDS = {  # these decide what the cells leave open
    "phone": "phone telephone tel mobile fax",
    "code": "zip zipcode postcode postal code id sku isbn ref",
    "money": "price cost fare rent fee fees rate salary deposit",
    "count": "population students followers subscribers views visitors users revenue budget sales",
    "category": "city town area district region state country type kind category colour color "
    "status availability",
    "text": "address street description notes note comment comments email url website",
}


@dataclass(frozen=True)
class Column:
    """A typed column. An unknown cell is empty."""

    header: str
    type: SlotTypeName
    cells: list[str]
    currency: str = ""

    @cached_property
    def distinct_values(self) -> list[str]:
        """The known cells, each once, in table order."""
        return list(filter(None, dict.fromkeys(self.cells)))


def split_header(header: str) -> list[str]:
    """Split `header` into lower-case words: `Price/hour` and `priceHour` give the same two."""
    return re.findall("[a-z0-9]+", fold_to_ascii(re.sub("(?<=[a-z])(?=[A-Z])", " ", header)))


def infer_columns(
    table: RawTable, date_order: str, log_message: Callable[[str], None]
) -> list[Column]:
    """Return the typed columns of `table`. A column without a known cell is text.

    `date_order` is "dmy", "mdy", or empty to infer it. Lost values are passed to `log_message`.
    """
    columns = []
    for header, cells in table.columns.items():
        if split_header(header) in (["name"], ["title"]):
            column = Column(header, "text", ["" if cell == "?" else cell for cell in cells])
        else:
            column = _ColumnTyper(table, header, date_order, log_message).infer_column()
        if not column.distinct_values:
            column = replace(column, type="text")
        columns.append(column)
    return columns


class _ColumnTyper:
    """Tries each slot type on one column, from the most specific to the least."""

    def __init__(
        self, table: RawTable, header: str, date_order: str, log_message: Callable[[str], None]
    ) -> None:
        self._table = table
        self._header = header
        self._date_order = date_order
        self._log_message = log_message
        self._counts = Counter(table.columns[header])
        for cell in list(filter(cell_parsing.is_unknown, self._counts)):
            del self._counts[cell]
        words = set(split_header(header))
        self._hints = {hint for hint, text in _HEADER_KEYWORDS.items() if words & set(text.split())}
        has_code_prefix = any(re.match(r"\+|0\d", cell) for cell in self._counts)
        self._is_code = "code" in self._hints or has_code_prefix

    def infer_column(self) -> Column:
        """Return the column under the first type that fits all of its known cells."""
        return (
            self._match_declared_phone()
            or self._match_yes_no()
            or self._match_all("time", cell_parsing.parse_time)
            or self._match_all("day", cell_parsing.parse_weekday)
            or self._match_date()
            or self._match_grouped_phone()
            or self._match_number()
            or self._match_phone()
            or self._match_category()
            or self._keep_spelling("text")
        )

    def _match_declared_phone(self) -> Column | None:
        if "phone" not in self._hints or not any(map(_PHONE.search, self._counts)):
            return None
        truncated_cells = list(filter(cell_parsing.is_truncated_phone, self._counts))
        for cell in truncated_cells[:1]:
            self._log_message(
                cell_parsing.describe_truncated_phone(self._table, self._header, cell)
            )
        for cell in truncated_cells:
            del self._counts[cell]
        return self._keep_spelling("phone")

    def _match_yes_no(self) -> Column | None:
        if any(cell.lower() == "free" for cell in self._counts):  # a price, or a status
            return None
        return self._match_all("yesno", partial(cell_parsing.parse_yes_no, self._header))

    def _match_all(
        self, slot_type: SlotTypeName, parse: Callable[[str], str | None]
    ) -> Column | None:
        values = {}
        for cell in self._counts:
            value = parse(cell)
            if value is None:
                return None
            values[cell] = value
        return self._build_column(slot_type, values)

    def _match_date(self) -> Column | None:
        numeric_cells = list(filter(_NUMERIC_DATE.fullmatch, self._counts))
        is_mostly_dates = self._is_majority(numeric_cells)
        if not is_mostly_dates and not all(map(_is_date, self._counts)):
            return None
        cells = list(self._counts)
        try:
            dates = cell_parsing.parse_dates(self._table, self._header, cells, self._date_order)
        except AmbiguousDateError as error:
            raise TodError(f"{error} Say which: --dates dmy or --dates mdy.") from error
        if len(dates) == len(cells):
            return self._build_column("date", dates)
        if is_mostly_dates:
            raise self._create_outlier_error(dates, "date", "2027-03-25")
        return None

    def _match_grouped_phone(self) -> Column | None:
        if "money" not in self._hints and all(map(_GROUPED_DIGITS.fullmatch, self._counts)):
            return self._keep_spelling("phone")
        return None

    def _match_number(self) -> Column | None:
        symbols = set(_CURRENCY_SYMBOL.findall("".join(self._counts)))
        if self._is_code or (not symbols and self._has_meters_or_minutes()):
            return None
        numeric_cells = [cell for cell in self._counts if re.search(r"\d", cell)]
        if not numeric_cells:
            return None
        free_cells = [cell for cell in self._counts if cell.lower() == "free"]
        candidates = [*numeric_cells, *free_cells]
        if not self._is_majority(candidates):
            return None
        numbers = cell_parsing.parse_numbers(self._table, self._header, candidates)
        if len(numbers) < len(self._counts):
            # One outlier must not silently turn a numeric column into text.
            if self._is_majority(numbers.keys() - free_cells):
                raise self._create_outlier_error(numbers, "number", "12")
            return None
        if len(symbols) > 1:
            return None
        is_money = symbols or "money" in self._hints
        return self._build_column("money" if is_money else "number", numbers, "".join(symbols))

    def _has_meters_or_minutes(self) -> bool:
        """Return whether the column has a suffix "m" that does not stand for millions."""
        suffixed_cells = list(filter(cell_parsing.M_SUFFIX.search, self._counts))
        if not suffixed_cells or split_header(self._header)[-1:] == ["m"]:
            return False
        if cell_parsing.is_measurement(self._header):
            return True
        if any(re.search(r"\d(?:k|bn)$|\d{4}|,\d{3}", cell.lower()) for cell in self._counts):
            return False
        return self._is_majority(suffixed_cells) and not self._hints & {"money", "count"}

    def _match_phone(self) -> Column | None:
        if "code" not in self._hints and all(map(_PHONE.fullmatch, self._counts)):
            return self._keep_spelling("phone")
        return None

    def _match_category(self) -> Column | None:
        if self._is_code or "text" in self._hints:
            return None
        if any(
            len(c.split()) > MAX_CATEGORY_WORD_COUNT or not normalize_alphanumeric(c)
            for c in self._counts
        ):
            return None
        # Each value takes its most frequent spelling. "C++" and "C#" stay distinct.
        spellings: dict[str, str] = {}
        values = {}
        for cell, _ in self._counts.most_common():
            values[cell] = spellings.setdefault(re.sub("[ -]", "", cell.lower()), cell)
        max_count = min(MAX_CATEGORY_RATIO * self._counts.total(), MAX_CATEGORY_COUNT)
        if len(spellings) <= max_count or "category" in self._hints:
            return self._build_column("category", values)
        return None

    def _is_majority(self, cells: Iterable[str]) -> bool:
        return sum(self._counts[cell] for cell in cells) > MAJORITY_RATIO * self._counts.total()

    def _create_outlier_error(
        self, values: Mapping[str, str], type_name: str, example: str
    ) -> TodError:
        outlier = next(cell for cell in self._counts if cell not in values)
        return TodError(
            f"{self._table.describe_cell(self._header, outlier)} is not a {type_name} like the "
            f"others. Write it like {example}, or ? if it is unknown."
        )

    def _keep_spelling(self, slot_type: SlotTypeName) -> Column:
        return self._build_column(slot_type, {cell: cell for cell in self._counts})

    def _build_column(
        self, slot_type: SlotTypeName, values: Mapping[str, str], currency: str = ""
    ) -> Column:
        cells = [values.get(cell, "") for cell in self._table.columns[self._header]]
        return Column(self._header, slot_type, cells, currency)


def _is_date(cell: str) -> bool:
    return any(cell_parsing.parse_date_cell(cell, order) for order in cell_parsing.DATE_ORDERS)
