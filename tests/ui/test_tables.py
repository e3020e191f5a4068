import io

import pytest
from rich.console import Console

from tod_cli.ui.tables import create_table, format_value


@pytest.mark.parametrize(("width", "has_whole_headers"), [(80, True), (36, False)])
def test_create_table_wraps_headers_before_cells(width, has_whole_headers):
    houses_table = create_table("name", "number_of_baths", "number_of_beds")
    houses_table.add_row("Withybed Grange", "1", "2")
    output = io.StringIO()
    Console(file=output, width=width).print(houses_table)
    assert "Withybed Grange" in output.getvalue()
    assert ("number_of_beds" in output.getvalue()) == has_whole_headers


@pytest.mark.parametrize(
    ("serialized_value", "expected"),
    [
        (None, "-"),
        ("dontcare", "dontcare"),
        ("north|east", "north|east"),
        (r"salt \| vinegar", "salt | vinegar"),
        (r"salt \| vinegar|pepper", r"salt \| vinegar|pepper"),
    ],
)
def test_format_value_unescapes_single_literal(serialized_value, expected):
    assert format_value(serialized_value) == expected
