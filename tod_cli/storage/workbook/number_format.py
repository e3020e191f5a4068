"""Rendering a numeric cell as a spreadsheet displays it."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache, partial

from xlfmt import format_value

type Formatter = Callable[[float], str]

# ECMA-376, part 1, section 18.8.30. Dates and times are represented by one code each.
BUILTIN_FORMATS = {
    1: "0",
    2: "0.00",
    **dict.fromkeys((3, 5, 6, 37, 38, 41, 42), "#,##0"),
    **dict.fromkeys((4, 7, 8, 39, 40, 43, 44), "#,##0.00"),
    9: "0%",
    10: "0.00%",
    12: "# ?/?",
    13: "# ??/??",
    **dict.fromkeys((14, 15, 16, *range(27, 32), *range(34, 37), *range(50, 59)), "yyyy-mm-dd"),
    17: "mmm yyyy",
    **dict.fromkeys((18, 19, 20, 21, 32, 33), "hh:mm"),
    22: "yyyy-mm-dd hh:mm",
    45: "mm:ss",
    46: "[h]:mm:ss",
    47: "mm:ss.0",
}

_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]*\]|general|am/pm|a/p', re.IGNORECASE)
_FIXED_POINT = re.compile(r'(?:["\\]?(?P<symbol>[$£€])"?)?(?P<grouped>#,##)?0(?:\.(?P<zeros>0+))?')
_HALF_UP = Context(prec=400, rounding=ROUND_HALF_UP)
_SECONDS_PER_DAY = 86_400


def create_formatter(format_code: str, *, is_date_1904: bool = False) -> Formatter:
    """Return a function that renders a number in `format_code`.

    Dates and times of day are rendered in ISO format, because their display depends on the
    reader's locale. `is_date_1904` selects the workbook's epoch.
    """
    tokens = _LITERAL.sub("", format_code).lower()
    formatter: Formatter
    if format_code.lower() in ("general", "@", "") or re.search("e[+-]", tokens):
        return format_general
    if fixed_point := _FIXED_POINT.fullmatch(format_code):
        formatter = partial(_format_fixed_point, fixed_point)
    elif re.search("(?<!d)dd?(?!d)", tokens):
        formatter = partial(_format_date, has_time="h" in tokens, is_date_1904=is_date_1904)
    elif "h" in tokens and "[" not in tokens and '"' not in format_code:
        formatter = _format_time
    else:
        formatter = partial(_format_custom, format_code, is_date_1904=is_date_1904)

    @lru_cache(maxsize=4096)
    def format_number(value: float) -> str:
        try:
            return formatter(value)
        except ArithmeticError, ValueError:  # a spreadsheet displays #### for such a value
            return format_general(value)

    return format_number


def format_general(value: float) -> str:
    """Render `value` in the General format, which hides floating-point error."""
    if value.is_integer():
        return str(int(value))
    return f"{value:.10g}" if abs(value) < 1e8 else f"{value:.2f}"


def format_datetime(value: datetime) -> str:
    """Render `value` in ISO format, with seconds only if they are not zero."""
    return value.isoformat(timespec="seconds" if value.second else "minutes")


def _format_fixed_point(format_match: re.Match[str], value: float) -> str:
    """Render the most common formats, which `format_value` would parse again for each cell."""
    precision = Decimal(f"0.{format_match['zeros'] or ''}")
    amount = _HALF_UP.quantize(Decimal(f"{abs(value):.15g}"), precision)
    digits = f"{amount:,f}" if format_match["grouped"] else f"{amount:f}"
    sign = "-" if value < 0 and amount else ""
    return f"{sign}{format_match['symbol'] or ''}{digits}"


def _format_date(value: float, *, has_time: bool, is_date_1904: bool) -> str:
    epoch = datetime(1904, 1, 1) if is_date_1904 else datetime(1899, 12, 30)
    timestamp = epoch + timedelta(seconds=round(value * _SECONDS_PER_DAY))
    if has_time and not value.is_integer():
        return format_datetime(timestamp)
    return timestamp.date().isoformat()


def _format_time(value: float) -> str:
    minutes = round(value * _SECONDS_PER_DAY) // 60
    return f"{minutes // 60 % 24:02}:{minutes % 60:02}"


def _format_custom(format_code: str, value: float, *, is_date_1904: bool) -> str:
    text = " ".join(format_value(value, format_code, date1904=is_date_1904).split())
    # Accounting formats display zero as a dash, and a negative amount in parentheses or in red.
    if value == 0 and re.fullmatch(r"[$£€¥₹ ]*-[$£€¥₹ ]*", text):
        return text.replace("-", "0")
    if value < 0 and "-" not in text and re.search("[1-9]", text):
        return "-" + re.sub("[()]", "", text)
    return text
