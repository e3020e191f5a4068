"""Creating a domain directory with `tod init`, and chatting in it."""

import csv
import json
import sqlite3
import tempfile
from contextlib import closing
from datetime import date
from pathlib import Path

import openpyxl
import pytest

from tests.support.cli import run_cli
from tests.support.studios import STUDIOS_PATH, create_studio_domain
from tod_cli.core.errors import TodError
from tod_cli.kb.booking_store import BookingStore
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.schema_inference.create_domain import create_domain

CLEAN_ROWS = [
    ["Name", "Area", "Price/hour", "Heated", "Zip", "Opened", "order", "Summary"],
    ["Café Øst", "North", "$1200", "yes", "01234", "2020-03-25", "0", "[phone] {name}"],
    ["Loft", "North", "$7.5", "no", "04321", "2021-01-02", "3", "=1+1"],
]
SPREADSHEET_ROWS = [
    ["Our studios", *[""] * 7],
    [],
    [" Name", "Area ", "Price/hour", "Heated", "Zip", "Opened", "order", "Summary"],
    ["Café  Øst", "North", "$1.200,00", "TRUE", "01234", "25/03/2020", "0", "[phone] {name}"],
    [""] * 8,
    ["Loft ", "north", "7,50 $", "n", "04321", "02/01/2021", "3", "=1+1"],
    ["Total", "", "1.207,50", *[""] * 5],
]


def create_domain_from_rows(parent_directory, rows, encoding="utf-8", separator=","):
    """Create a domain from a CSV file of `rows`, and return its directory."""
    directory = Path(tempfile.mkdtemp(dir=parent_directory))
    with (directory / "studios.csv").open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator).writerows(rows)
    create_domain(directory / "out", [directory / "studios.csv"])
    return directory / "out"


def read_files(directory):
    return {path.name: path.read_text("utf-8") for path in directory.iterdir()}


def write_workbook(path, header, rows):
    workbook = openpyxl.Workbook()
    workbook.active.append(header)
    for row in rows:
        workbook.active.append([*row[:5], date.fromisoformat(row[5]), int(row[6]), row[7]])
    workbook.save(path)


def write_json(path, header, rows):
    path.write_text(json.dumps([dict(zip(header, row, strict=True)) for row in rows]))


def write_sqlite(path, header, rows):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(f"CREATE TABLE studios ({', '.join(map(json.dumps, header))})")
        database.executemany(f"INSERT INTO studios VALUES ({', '.join('?' * len(header))})", rows)


def test_create_domain_infers_types_and_roles(tmp_path):
    domain = KnowledgeBase.open(create_studio_domain(tmp_path)).schema.domains["studios"]
    slots = [slot for slot in domain.slots.values() if not slot.column]
    assert {slot.name: (slot.type, slot.role) for slot in slots} == {
        "name": ("name", "search"),
        **dict.fromkeys(("area", "kind"), ("category", "search")),
        "price_hour": ("money", "tell"),
        "rooms": ("number", "search"),
        **dict.fromkeys(("soundproof", "parking"), ("yesno", "search")),
        "phone": ("phone", "tell"),
        **dict.fromkeys(("opens", "closes"), ("time", "tell")),
        "date": ("date", "book"),
        "time": ("time", "book"),
    }
    assert domain.get_noun() == "studio"
    assert domain.booking.opens == "opens"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
def test_create_domain_from_spreadsheet_export(tmp_path, encoding):
    expected_files = read_files(create_domain_from_rows(tmp_path, CLEAN_ROWS))
    directory = create_domain_from_rows(tmp_path, SPREADSHEET_ROWS, encoding, ";")
    assert read_files(directory) == expected_files


def test_create_domain_normalizes_cells_and_escapes_formulas(tmp_path):
    directory = create_domain_from_rows(tmp_path, CLEAN_ROWS)
    table_text = read_files(directory)["studios.csv"]
    assert "Café Øst,North,1200,yes,01234,2020-03-25,0,[phone] {name}" in table_text
    assert table_text.endswith(",'=1+1\n")
    assert KnowledgeBase.open(directory).tables["studios"].rows[1]["summary_"] == "=1+1"


@pytest.mark.parametrize(
    ("file_name", "write_source"),
    [("studios.xlsx", write_workbook), ("studios.json", write_json), ("any.db", write_sqlite)],
)
def test_create_domain_from_other_format_equals_csv(tmp_path, file_name, write_source):
    header = CLEAN_ROWS[0]
    rows = [[*row[:7], "x"] for row in CLEAN_ROWS[1:]]
    write_source(tmp_path / file_name, header, rows)
    create_domain(tmp_path / "out", [tmp_path / file_name])
    expected_files = read_files(create_domain_from_rows(tmp_path, [header, *rows]))
    assert read_files(tmp_path / "out") == expected_files


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["name", "on"], ["a", "03/04/2027"]], r"line 2.*2027-04-03 or 2027-03-04.*--dates"),
        ([["name", "fee"], ["a", "1.200"], ["b", "900"]], r"line 2.*1\.200"),
        ([["name", "area", "area"], ["a", "b", "c"]], 'line 1: two columns are "area"'),
        ([["name", "area", "fee"], ["a", "b", "1"], ["c", "d"]], "line 3: 2 cells under 3"),
        ([["name", "fee"], ["a", "$1"], ["b", "$2"], ["c", "POA"]], 'line 4: "POA" in fee'),
        ([["name", "on"], ["a", "13/04/2027"], ["b", "04/13/2027"]], "line 3.*not a date"),
        ([["name", "area"]], "has no rows"),
    ],
)
def test_create_domain_reports_location_of_invalid_input(tmp_path, rows, message):
    with pytest.raises(TodError, match=message):
        create_domain_from_rows(tmp_path, rows, separator=";")
    assert not list(tmp_path.glob("*/out"))


def test_create_domain_with_only_unknown_cells(tmp_path):
    with pytest.raises(TodError, match="every cell is empty or unknown"):
        create_domain_from_rows(tmp_path, [["town", "area"], ["?", "n/a"], ["tbd", "?"]])


def test_create_domain_infers_noun_and_unit_from_header(tmp_path):
    rows = [["Bike name", "Weight (kg)"], ["Tern", "15 kg"], ["Yak", "9"]]
    files = read_files(create_domain_from_rows(tmp_path, rows))
    assert '"bike", "bikes"' in files["schema.toml"]
    assert "Tern,15\n" in files["studios.csv"]


def test_create_domain_from_worksheets_and_columnar_json(tmp_path):
    workbook = openpyxl.Workbook()
    for worksheet in (workbook.active, workbook.create_sheet("spas")):
        worksheet.append(["name", "area"])
        worksheet.append(["Nan", "north"])
    workbook.save(tmp_path / "all.xlsx")
    (tmp_path / "gyms.json").write_text('{"name": {"0": "Nan"}, "area": {"0": "north"}}')
    kb = create_domain(tmp_path / "out", [tmp_path / "all.xlsx", tmp_path / "gyms.json"])
    expected_rows = [{"name": "Nan", "area": "north"}]
    assert [list(table.rows) for table in kb.tables.values()] == [expected_rows] * 3


def test_init_with_slots_does_not_overwrite(tmp_path):
    command = ["init", "--slots", "city, when:date, size=big|small", "-o", tmp_path / "parcels"]
    assert run_cli(*command).returncode == 0
    assert "exists already" in run_cli(*command).stderr
    slots = KnowledgeBase.open(tmp_path / "parcels").schema.domains["parcels"].slots
    assert slots["when"].type == "date"
    assert slots["size"].values == ("big", "small")


def test_create_domain_with_sgd_schema(tmp_path):
    service = {
        "service_name": "Studios_2",
        "slots": [{"name": name} for name in ("area", "phone", "name", "session_date")],
        "intents": [
            {"required_slots": ["area"]},
            {"required_slots": ["name", "session_date"], "is_transactional": True},
        ],
    }
    (tmp_path / "schema.json").write_text(json.dumps([service]))
    kb = create_domain(tmp_path / "out", [STUDIOS_PATH], tmp_path / "schema.json")
    slots = kb.schema.domains["Studios_2"].slots
    assert [slot.role for slot in slots.values()] == ["search", "tell", "search", "book"]
    assert slots["area"].required
    assert slots["session_date"].type == "date"


def test_book_in_created_domain_checks_hours_and_date(tmp_path, open_chat):
    send_lines = open_chat(KnowledgeBase.open(create_studio_domain(tmp_path)))
    record = send_lines("studios book 'name=ivy kiln' date=2027-03-12 time=19:00")
    assert "open only" in record["reply"]
    assert "has passed" in send_lines("book date=2027-02-12 time=11:00")["reply"]
    assert "Friday 12 March" in send_lines("book date=2027-03-12", "yes")["reply"]
    (booking,) = BookingStore.open_persistent().list_bookings()
    assert booking.to_dict()["start"] == "2027-03-12T11:00"


def test_search_in_created_timetable_without_constraints(tmp_path, open_chat):
    table_text = "id,destination,departure time\nB1,Ely,09:00\nB2,Ely,10:00\nB3,York,11:00\n"
    (tmp_path / "buses.csv").write_text(table_text)
    create_domain(tmp_path / "buses", [tmp_path / "buses.csv"])
    (tmp_path / "buses" / "buses.csv").write_text(table_text.replace("B3", ""))
    send_lines = open_chat(KnowledgeBase.open(tmp_path / "buses"))
    assert "B1" in send_lines("buses search")["reply"]
    assert "Bus 3" in send_lines("list")["reply"]
