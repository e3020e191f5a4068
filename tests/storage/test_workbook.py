"""Reading workbooks as a spreadsheet displays them."""

import tracemalloc
from datetime import date, datetime, time
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
import pytest
import xlwt

from tod_cli.core.errors import TodError
from tod_cli.schema_inference.create_domain import create_domain
from tod_cli.storage.spreadsheet import Sheet

ODS_CONTENT = """<o:document-content xmlns:o="{0}office:1.0" xmlns:t="{0}table:1.0"
 xmlns:s="{0}style:1.0" xmlns:x="{0}text:1.0">
<s:style s:name="secret"><s:table-properties t:display="false"/></s:style>
<t:table t:name="Staff" t:style-name="secret"/>
<t:table t:name="Rooms">
<t:table-column t:number-columns-repeated="2"/><t:table-column t:visibility="collapse"/>
<t:table-row><t:table-cell><x:p>Name</x:p></t:table-cell><t:table-cell><x:p>Price</x:p>
</t:table-cell><t:table-cell><x:p>Margin</x:p></t:table-cell></t:table-row>
<t:table-row><t:table-cell><x:p>A<x:s/>1</x:p></t:table-cell>
<t:table-cell o:value="1200.2" t:number-rows-spanned="2"><x:p>1.200 €</x:p></t:table-cell>
</t:table-row>
<t:table-row><t:table-cell><x:p>B</x:p></t:table-cell><t:covered-table-cell/></t:table-row>
<t:table-row t:number-rows-repeated="1048000"><t:table-cell t:number-columns-repeated="1024"/>
</t:table-row></t:table></o:document-content>
""".format("urn:oasis:names:tc:opendocument:xmlns:")


@pytest.fixture
def workbook():
    workbook = openpyxl.Workbook()
    for row in (["Name", "Area", "Price"], ["A", "North", 10], ["B", "South", 20]):
        workbook.active.append(row)
    return workbook


@pytest.fixture
def path(tmp_path):
    return tmp_path / "rooms.xlsx"


def read_rows(path):
    sheet = Sheet(path, lambda cells: sum(map(bool, cells)))
    return [list(row.values()) for _, row in sheet.iter_rows(sheet.header)]


@pytest.mark.parametrize(
    ("value", "format_code", "expected"),
    [
        (2134, "00000", "02134"),
        (1632960101, "00000 000000", "01632 960101"),
        (0.15, "0%", "15%"),
        (23.988, "£0.00", "£23.99"),
        (2.675, "0.00", "2.68"),
        (1234.5, "#,##0", "1,235"),
        (1200.5, "#,##0.00 [$€-407]", "1,200.50 €"),
        (-5, '"$"0.00;[Red]("$"0.00)', "-$5.00"),
        (0, '"$"0.00;-"$"0.00;"$"-', "$0"),
        (3, '0 "days"', "3 days"),
        (0.1 + 0.2, "General", "0.3"),
        (date(2027, 4, 3), "m/d/yy", "2027-04-03"),
        (date(2027, 4, 3), "mmm yyyy", "Apr 2027"),
        (datetime(2027, 4, 3, 9, 30), "d/m/yy h:mm", "2027-04-03T09:30"),
        (time(14, 30), "h:mm AM/PM", "14:30"),
        (26 / 24, "[h]:mm", "26:00"),
        (1e12, "d/m/yy", "1000000000000"),
    ],
)
def test_xlsx_number_format(workbook, path, value, format_code, expected):
    workbook.active["C2"] = value
    workbook.active["C2"].number_format = format_code
    workbook.save(path)
    assert read_rows(path)[0][2] == expected


@pytest.mark.parametrize(
    ("cell_range", "expected"),
    [("B2:B3", ["B", "North", "20"]), ("B3:C3", ["B", "South", "South"]), ("A3:C3", ["B", "", ""])],
)
def test_xlsx_merged_cells(workbook, path, cell_range, expected):
    workbook.active.merge_cells(cell_range)
    workbook.save(path)
    assert read_rows(path)[1] == expected


def test_xlsx_distant_cell_uses_little_memory(workbook, path):
    workbook.active["XFD1048576"] = "note"
    workbook.save(path)
    read_rows(path)  # imports the readers
    tracemalloc.start()
    rows = read_rows(path)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert rows[0] == ["A", "North", "10"]
    assert peak_bytes < 5_000_000


def test_xlsx_over_compression_ratio_is_refused(workbook, path):
    workbook.save(path)
    with ZipFile(path, "a", ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet2.xml", b"<row/>" * 4_000_000)
    with pytest.raises(TodError, match="expands to over 20 MB"):
        read_rows(path)


@pytest.mark.parametrize("magic", [b"PK\x03\x04", b"\xd0\xcf\x11\xe0"])
def test_truncated_workbook_is_refused(path, magic):
    path.write_bytes(magic + bytes(40))
    with pytest.raises(TodError, match="not a whole workbook"):
        read_rows(path)


def test_init_leaves_out_and_names_hidden_cells(workbook, path, tmp_path):
    workbook.create_sheet("Staff").append(["Name"])
    workbook["Staff"].append(["Ann"])
    workbook["Staff"].sheet_state = "veryHidden"
    workbook.active.column_dimensions["C"].hidden = True
    workbook.active.row_dimensions[3].hidden = True
    workbook.save(path)
    notes = []
    kb = create_domain(tmp_path / "out", [path], log_message=notes.append)
    assert [list(table.rows) for table in kb.tables.values()] == [[{"name": "A", "area": "North"}]]
    assert [note.partition(" (")[0] for note in notes[:3]] == [
        'Left out the hidden sheet "Staff"',
        'Left out the hidden column "Price"',
        "Left out the hidden or filtered row 3",
    ]


def test_init_refuses_formula_without_result(workbook, path, tmp_path):
    workbook.active["C3"] = "=C2*2"
    workbook.save(path)
    with pytest.raises(TodError, match="line 3: the formula in Price has no saved result"):
        create_domain(tmp_path / "out", [path])


def test_init_leaves_out_total_formula_without_result(workbook, path, tmp_path):
    workbook.active.append(["Total", None, "=SUM(C2:C3)"])
    workbook.save(path)
    assert len(create_domain(tmp_path / "out", [path]).tables["rooms"].rows) == 2


def test_ods_displayed_cells(path):
    with ZipFile(path, "w") as archive:
        archive.writestr("content.xml", ODS_CONTENT)
    assert read_rows(path) == [["A 1", "1200 €"], ["B", "1200 €"]]


def test_xls_displayed_cells(path):
    workbook = xlwt.Workbook()
    workbook.add_sheet("Staff").visibility = 1
    sheet = workbook.add_sheet("Rooms")
    for column, header in enumerate(["Name", "Zip", "Margin"]):
        sheet.write(0, column, header)
    sheet.write(1, 0, "A")
    sheet.write(2, 0, "B")
    sheet.write_merge(1, 2, 1, 1, 2134, xlwt.easyxf(num_format_str="00000"))
    sheet.col(2).hidden = True
    workbook.save(path)
    assert read_rows(path) == [["A", "02134"], ["B", "02134"]]
