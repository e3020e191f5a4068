"""Loading a domain table that was edited or saved again after `tod init`."""

import pytest

from tod_cli.core.errors import TodError
from tod_cli.kb.knowledge_base import KnowledgeBase

SCHEMA = """
[domains.venues]
table = "venues.csv"
[domains.venues.slots]
name = { type = "name" }
price = { type = "money", role = "tell", bounds = true }
date = { type = "date" }
phone = { type = "phone", role = "tell" }
"""


@pytest.fixture
def load_column(tmp_path):
    def load_cells(name, rows, separator=";"):
        lines = [separator.join(row.split("|")) for row in ["name|price|date|phone", *rows]]
        (tmp_path / "venues.csv").write_text("\n".join(lines), "utf-8")
        (tmp_path / "schema.toml").write_text(SCHEMA)
        return [row[name] for row in KnowledgeBase.open(tmp_path).tables["venues"].rows]

    return load_cells


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (["1.200", "35,25", "2,125"], ";", ["1200", "35.25", "2.125"]),
        (["1.200,50 €", "9"], ";", ["1200.5", "9"]),
        (["n/a", "9"], ",", ["", "9"]),
    ],
)
def test_open_parses_numbers_by_column(load_column, cells, separator, expected):
    assert load_column("price", [f"A|{cell}||" for cell in cells], separator) == expected


@pytest.mark.parametrize(
    ("cells", "separator"),
    [(["£1,200", "3.5"], ";"), (["4,5", "3.5"], ";"), (["2.125", "2k"], ",")],
)
def test_open_keeps_spelling_of_cells_that_parse_alone(load_column, cells, separator):
    assert load_column("price", [f"A|{cell}||" for cell in cells], separator) == cells


@pytest.mark.parametrize(
    ("other_date", "expected"), [("3/25/2027", "2027-04-03"), ("25/3/2027", "2027-03-04")]
)
def test_open_parses_dates_by_column(load_column, other_date, expected):
    assert load_column("date", ["A|1|4/3/2027|", f"B|1|{other_date}|"])[0] == expected


def test_open_keeps_date_without_year(load_column):
    assert load_column("date", ["A|1|25 March|"]) == ["25 March"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("A|1.200||", r'line 2: "1\.200" in price may be 1200 or 1\.2\. Write'),
        ("A|1|4/3/2027|", r'line 2: "4/3/2027" in date is 2027-03-04 or 2027-04-03\. Write'),
    ],
)
def test_open_names_ambiguous_cell(load_column, row, message):
    with pytest.raises(TodError, match=message):
        load_column("name", [row])


def test_open_omits_total_row(load_column):
    assert load_column("name", ["A|1||", "B|2||", "Total|3||"]) == ["A", "B"]


def test_open_clears_phone_in_scientific_notation(load_column):
    assert load_column("phone", ["A|1||1.63296E+09"]) == [""]
