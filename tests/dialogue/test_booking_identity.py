"""A booking belongs to one project and one row, whatever happens to directories and tables."""

import json
import shutil
import sqlite3
import stat
from contextlib import closing
from datetime import date

import pytest
from typer.testing import CliRunner

from tests.support.cli import parse_json_lines
from tests.support.fake_model import TODAY, ChatDriver, ScriptedModel
from tests.support.paths import GOLDEN_DIRECTORY
from tod_cli.cli.bookings import app as bookings_app
from tod_cli.core.errors import TodError
from tod_cli.dialogue.bot import Bot
from tod_cli.dialogue.chat import Chat
from tod_cli.dialogue.resumption import find_last_directory
from tod_cli.kb.backend_loader import connect_backend
from tod_cli.kb.booking_store import BookingStore
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.kb.location import get_default_directory
from tod_cli.ui.chat.turn_view import render_matches

SCHEMA = """
[domains.rooms]
table = "rooms.csv"
words = ["room", "rooms"]
booking = { needs = ["date", "time"], capacity = "places" }
[domains.rooms.slots]
name = { type = "name" }
area = { type = "category" }
price = { type = "money", role = "tell" }
date = { type = "date", role = "book" }
time = { type = "time", role = "book" }
"""
LEEDS_ROWS = "Main Hall,Leeds,10,1; Attic,Otley,20,1"
BRISTOL_ROWS = "Main Hall,Bristol,99,1; Cellar,Bristol,20,1"
SAME_NAME_ROWS = "Main Hall,Leeds,10,1; Main Hall,York,20,1"
UNNAMED_ROWS = "?,Leeds,10,1; ?,York,20,1"
BOOKING_DETAILS = "date=2027-03-02 time=10:00"


def write_domain(directory, rows, header="name,area,price,places", schema=SCHEMA):
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "schema.toml").write_text(schema)
    (directory / "rooms.csv").write_text("\n".join([header, *rows.split("; ")]) + "\n")
    return directory


def write_model(directory, domain_directory):
    KnowledgeBase.open(domain_directory).write_model_copy(directory / "domain")
    (directory / "model.json").write_text("{}")
    return directory / "domain"


def list_all_bookings():
    return BookingStore.open_persistent().list_bookings()


def get_file_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def leeds_directory(tmp_path):
    return write_domain(tmp_path / "leeds", LEEDS_ROWS)


@pytest.fixture
def send_lines():
    def send_in_new_chat(directory, *lines, today=TODAY, **options):
        model = ScriptedModel(KnowledgeBase.open(directory))
        with Chat.open_persistent(model, today, **options) as chat:
            return ChatDriver(chat)(*lines)

    return send_in_new_chat


@pytest.fixture
def book_room(send_lines):
    """Return the reference of a new booking, or None if it is refused."""

    def book_in_directory(directory, constraint="'name=main hall'"):
        record = send_lines(directory, f"rooms book {constraint} {BOOKING_DETAILS}", "yes")
        return (record["booking"] or {}).get("reference")

    return book_in_directory


@pytest.fixture
def downgrade_bookings(data_directory):
    """Remove what format 2 adds to each booking, as migration from format 1 leaves it."""

    def downgrade_records():
        record = "json_set(json_remove(CAST(record AS TEXT), '$.project'), "
        record += "'$.reservation.capacity', NULL)"
        with closing(sqlite3.connect(data_directory / "bookings.sqlite")) as database, database:
            database.execute(
                f"UPDATE bookings SET project = NULL, row_context = NULL, record = {record}"
            )

    return downgrade_records


def test_book_in_two_directories_is_independent(leeds_directory, tmp_path, book_room):
    reference = book_room(leeds_directory)
    bristol_directory = write_domain(tmp_path / "bristol", BRISTOL_ROWS)
    assert (
        BookingStore.open_persistent(kb=KnowledgeBase.open(bristol_directory)).find(reference)
        is None
    )
    assert book_room(bristol_directory)
    assert not book_room(leeds_directory)


def test_book_in_a_copy_is_independent(leeds_directory, tmp_path, book_room):
    assert book_room(leeds_directory)
    assert book_room(shutil.copytree(leeds_directory, tmp_path / "copy"))
    assert not book_room(leeds_directory)


def test_book_after_rename_is_refused_but_not_in_a_copy(leeds_directory, tmp_path, book_room):
    assert book_room(leeds_directory)
    copied_directory = shutil.copytree(leeds_directory, tmp_path / "copy")
    renamed_directory = leeds_directory.rename(tmp_path / "renamed")
    assert book_room(copied_directory)
    assert not book_room(renamed_directory)


@pytest.mark.parametrize("name", ["leeds", "elsewhere/moved"])
def test_book_after_move_to_a_new_inode_is_refused(leeds_directory, tmp_path, book_room, name):
    assert book_room(leeds_directory)
    shutil.rmtree(leeds_directory)
    assert not book_room(write_domain(tmp_path / name, LEEDS_ROWS.replace("10", "12")))


@pytest.mark.parametrize("has_birth_time", [True, False])
def test_book_in_a_recreated_directory_is_independent(
    leeds_directory, book_room, monkeypatch, has_birth_time
):
    if not has_birth_time:
        monkeypatch.setattr("tod_cli.kb.location._read_birth_time", lambda path: None)
    assert book_room(leeds_directory)
    shutil.rmtree(leeds_directory)
    assert book_room(write_domain(leeds_directory, BRISTOL_ROWS))


def test_book_writes_nothing_in_the_domain_directory(leeds_directory, book_room):
    assert book_room(leeds_directory)
    assert sorted(path.name for path in leeds_directory.iterdir()) == ["rooms.csv", "schema.toml"]


def test_default_project_survives_a_reinstall(tmp_path, book_room, monkeypatch):
    references = []
    for name in ("first", "second"):
        monkeypatch.setattr(
            "tod_cli.kb.location.get_bundled_path", lambda _, name=name: tmp_path / name
        )
        references.append(book_room(write_domain(get_default_directory(), LEEDS_ROWS)))
    assert references[1] is None
    assert [booking.project for booking in list_all_bookings()] == ["default"]


@pytest.mark.parametrize("has_origin", [True, False])
@pytest.mark.parametrize("slice_step", [1, -1])
def test_book_in_a_model_copy_shares_the_project(
    leeds_directory, tmp_path, book_room, has_origin, slice_step
):
    model_domain = write_model(tmp_path / "model", leeds_directory)
    if not has_origin:
        (model_domain / "origin.json").unlink()
    first_directory, second_directory = [leeds_directory, model_domain][::slice_step]
    assert book_room(first_directory)
    assert not book_room(second_directory)


def test_book_in_a_model_of_a_copy_is_independent(leeds_directory, tmp_path, book_room):
    model_domain = write_model(
        tmp_path / "model", shutil.copytree(leeds_directory, tmp_path / "copy")
    )
    assert book_room(leeds_directory)
    assert book_room(model_domain)


def test_write_model_copy_keeps_only_named_columns(tmp_path):
    schema = SCHEMA.replace("words =", 'filter = { status = "Free" }\nwords =')
    header = "name,area,price,places,Status,door_code"
    source = write_domain(tmp_path / "source", "?,Leeds,10,1,Free,4711", header, schema)
    text = (write_model(tmp_path / "model", source) / "rooms.csv").read_text()
    assert text == "name,area,price,places,status\n?,Leeds,10,1,Free\n"


TABLE_EDITS = {
    "price of a same-name row": (SAME_NAME_ROWS, "Main Hall,Leeds,20,1; Main Hall,York,10,1"),
    "same-name row added": (LEEDS_ROWS, f"Main Hall,York,10,1; {LEEDS_ROWS}"),
    "same-name row removed": (SAME_NAME_ROWS, "Main Hall,Leeds,10,1; Attic,York,20,1"),
    "unnamed rows swapped": (UNNAMED_ROWS, "?,York,20,1; ?,Leeds,10,1"),
    "unnamed rows swapped and repriced": (UNNAMED_ROWS, "?,York,10,1; ?,Leeds,15,1"),
    "names filled in": (UNNAMED_ROWS, "Cellar,York,20,1; Loft,Leeds,10,1"),
    "name corrected": (LEEDS_ROWS, "Main Halls,Leeds,12,1; Main Hole,York,20,1"),
    "renamed": (LEEDS_ROWS, "Attic,York,20,1; Ballroom,Leeds,10,1"),
    "separator in a name": ("A | B,Leeds,10,1; A,York,10,1", "A,York,10,1; A | B,Leeds,11,1"),
}


@pytest.mark.parametrize("is_format_1", [False, True])
@pytest.mark.parametrize(("old_rows", "new_rows"), TABLE_EDITS.values(), ids=TABLE_EDITS)
def test_table_edit_keeps_the_booking_on_its_row(
    tmp_path, book_room, send_lines, downgrade_bookings, old_rows, new_rows, is_format_1
):
    directory = write_domain(tmp_path / "rooms", old_rows)
    reference = book_room(directory, "area=leeds")
    if is_format_1:
        downgrade_bookings()
    write_domain(directory, new_rows)
    assert not book_room(directory, "area=leeds")
    assert book_room(directory, "area=york")
    record = send_lines(directory, f"rooms change {reference} time=15:00", "yes")
    assert record["booking"]["status"] == "changed"
    assert record["entity"]["area"] == "Leeds"


def test_added_column_keeps_the_booking_on_its_row(tmp_path, book_room):
    directory = write_domain(tmp_path / "rooms", SAME_NAME_ROWS)
    assert book_room(directory, "area=leeds")
    write_domain(
        directory, SAME_NAME_ROWS.replace(",1;", ",1,a;") + ",b", "name,area,price,places,wing"
    )
    assert not book_room(directory, "area=leeds")
    assert book_room(directory, "area=york")


@pytest.mark.parametrize("other_row", ["Main Hall,York,10,1", "Annex,Leeds,10,1"])
def test_removed_row_does_not_transfer_its_booking(tmp_path, book_room, send_lines, other_row):
    directory = write_domain(tmp_path / "rooms", f"Main Hall,Leeds,10,1; {other_row}")
    reference = book_room(directory, "'name=main hall' area=leeds")
    write_domain(directory, other_row)
    record = send_lines(directory, f"rooms change {reference} time=15:00")
    assert record["booking"] == {"status": "failed", "reason": "it is no longer in the table"}
    assert book_room(directory, "")
    record = send_lines(directory, f"rooms cancel {reference}", "yes")
    assert record["booking"]["status"] == "cancelled"


def test_ambiguous_edit_holds_every_candidate(leeds_directory, book_room):
    assert book_room(leeds_directory)
    write_domain(leeds_directory, "Old Hall,Leeds,10,1; Main Hall,York,30,1")
    assert not book_room(leeds_directory, "area=leeds")
    assert not book_room(leeds_directory, "area=york")


def test_rescheduled_row_stays_booked(tmp_path, send_lines):
    schema = SCHEMA.replace(', role = "book"', "").replace('needs = ["date", "time"], ', "")
    header = "name,area,price,places,date,time"
    directory = write_domain(tmp_path / "slots", "A1,Leeds,10,1,2027-03-02,10:00", header, schema)
    assert send_lines(directory, "rooms book name=a1", "yes")["booking"]["status"] == "booked"
    write_domain(directory, "A1,Leeds,10,1,2027-03-04,15:00", header, schema)
    send_lines(directory, "rooms book name=a1", "yes")
    assert len(list_all_bookings()) == 1


def test_resume_after_swap_confirms_the_same_row(tmp_path, send_lines):
    directory = write_domain(tmp_path / "rooms", UNNAMED_ROWS)
    send_lines(directory, f"rooms book area=leeds {BOOKING_DETAILS}")
    write_domain(directory, "?,York,20,1; ?,Leeds,10,1")
    send_lines(directory, "yes", "yes", resume=True)
    assert [booking.reservation.row["area"] for booking in list_all_bookings()] == ["Leeds"]


def test_undo_after_table_edit_cancels_the_booking(leeds_directory, book_room, send_lines):
    assert book_room(leeds_directory)
    write_domain(leeds_directory, LEEDS_ROWS.replace("Main Hall", "Main Halls"))
    send_lines(leeds_directory, "/undo", resume=True)
    assert [booking.status for booking in list_all_bookings()] == ["cancelled"]


@pytest.mark.parametrize("save_name", [None, "chats.jsonl"])
def test_resume_takes_the_last_conversation_of_the_project(
    leeds_directory, tmp_path, send_lines, save_name
):
    save = save_name and tmp_path / save_name
    bristol_directory = write_domain(tmp_path / "bristol", BRISTOL_ROWS)
    send_lines(leeds_directory, "rooms search area=leeds", save=save)
    assert send_lines(bristol_directory, "/state", resume=True, save=save)["state"] == {}
    send_lines(bristol_directory, "rooms search area=bristol", save=save)
    state = send_lines(leeds_directory, "/state", resume=True, save=save)["state"]
    assert state == {"rooms": {"area": "leeds"}}


def test_find_last_directory_follows_a_rename(
    leeds_directory, tmp_path, domain_directory, send_lines
):
    send_lines(leeds_directory, "rooms search area=leeds")
    assert find_last_directory(domain_directory, None) == leeds_directory
    renamed_directory = leeds_directory.rename(tmp_path / "renamed")
    assert find_last_directory(domain_directory, None) == renamed_directory
    shutil.rmtree(renamed_directory)
    with pytest.raises(TodError, match="no longer there"):
        find_last_directory(domain_directory, None)


def test_resume_without_domain_refuses_a_backend_booking(tmp_path, send_lines, monkeypatch):
    schema = SCHEMA.replace("booking = {", 'booking = { function = "backend.py:book",')
    directory = write_domain(tmp_path / "rooms", LEEDS_ROWS, schema=schema)
    send_lines(directory, f"rooms book area=leeds {BOOKING_DETAILS}")
    monkeypatch.setattr(
        "tod_cli.dialogue.bot.open_model",
        lambda _, domain: ScriptedModel(KnowledgeBase.open(domain)),
    )
    with Bot.load_for_last_conversation("default").chat(today=TODAY, resume=True) as chat:
        assert f"--domain {directory}" in chat.say("yes").reply
    assert not list_all_bookings()


def test_bookings_command_names_and_filters_projects(leeds_directory, tmp_path, book_room):
    bristol_directory = write_domain(tmp_path / "bristol", BRISTOL_ROWS)
    references = [book_room(leeds_directory), book_room(bristol_directory)]
    records = parse_json_lines(CliRunner().invoke(bookings_app, ["--json"]).stdout)
    assert [record["directory"] for record in records] == [
        str(leeds_directory),
        str(bristol_directory),
    ]
    filtered_records = parse_json_lines(
        CliRunner().invoke(bookings_app, f"--json --domain {bristol_directory}").stdout
    )
    assert [record["reference"] for record in filtered_records] == references[1:]


def test_format_1_data_directory_is_migrated_and_made_private(
    data_directory, leeds_directory, tmp_path, send_lines
):
    shutil.copytree(GOLDEN_DIRECTORY / "home", data_directory)
    for path in (data_directory, *data_directory.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)
    assert send_lines(leeds_directory, "/state", resume=True)["state"] == {}
    assert (
        BookingStore.open_persistent(kb=KnowledgeBase.open(leeds_directory)).list_bookings() == []
    )
    with pytest.raises(TodError, match="--domain"):
        find_last_directory(leeds_directory, None)
    for name in ("first", "second"):
        directory = shutil.copytree(GOLDEN_DIRECTORY / "domain", tmp_path / name)
        assert (
            len(BookingStore.open_persistent(kb=KnowledgeBase.open(directory)).list_bookings()) == 4
        )
    assert send_lines(directory, "thanks", resume=True)["turn"] > 0
    assert find_last_directory(leeds_directory, None) == directory
    assert {get_file_mode(path) for path in data_directory.rglob("*") if path.is_file()} == {0o600}
    assert get_file_mode(data_directory / "chats") == 0o700


def test_new_files_are_private_in_a_readable_data_directory(
    data_directory, leeds_directory, tmp_path, monkeypatch
):
    data_directory.mkdir(mode=0o755)
    monkeypatch.setattr("tod_cli.kb.table_index.LARGE_TABLE_ROW_COUNT", 1)
    model = ScriptedModel(KnowledgeBase.open(leeds_directory))
    with Chat.open_persistent(model, TODAY, save=tmp_path / "saved.jsonl") as chat:
        ChatDriver(chat)(f"rooms book area=leeds {BOOKING_DETAILS}", "yes")
        assert {get_file_mode(path) for path in data_directory.rglob("*") if path.is_file()} == {
            0o600
        }
        assert [get_file_mode(data_directory / name) for name in ("chats", "tables")] == [
            0o700,
            0o700,
        ]


def test_idempotency_key_is_that_of_format_1(leeds_directory, open_chat):
    requests = []
    kb = KnowledgeBase.open(leeds_directory)
    open_chat(kb)(f"rooms book area=leeds {BOOKING_DETAILS}", "yes")
    (booking,) = list_all_bookings()
    BookingStore.open_persistent().cancel(booking)
    store = BookingStore.open_persistent({"rooms": requests.append}, kb)
    store.book("conversation", booking.reservation, "")
    assert requests[0]["key"] == "be88b894dd81c03c"


def test_search_backend_is_called_only_in_its_domain(tmp_path, open_chat):
    schema = SCHEMA.replace("words =", 'search = "backend.py:find"\nwords =')
    schema += "[domains.pizza.slots]\nsize = {}\n"
    directory = write_domain(tmp_path / "rooms", LEEDS_ROWS, schema=schema)
    (directory / "backend.py").write_text(
        "def find(constraints):\n"
        "    with open(__file__ + '.log', 'a') as log:\n"
        "        log.write('call\\n')\n"
        "    return []\n"
    )
    kb = KnowledgeBase.open(directory)
    send_lines = open_chat(kb, booking_callbacks=connect_backend(kb, directory))
    log_path = directory / "backend.py.log"
    send_lines("rooms search area=leeds")
    first_calls = log_path.read_text()
    assert send_lines("thanks")["matches"] == {"rooms": 0}
    assert send_lines("pizza search size=large")["matches"] == {"rooms": 0}
    render_matches(kb, send_lines.chat.dialogue_state, {"rooms": ()}, "pizza")
    assert log_path.read_text() == first_calls
    send_lines("rooms search")
    assert log_path.read_text() == first_calls * 2


@pytest.mark.parametrize("has_backend", [False, True])
def test_search_applies_the_filter(tmp_path, has_backend):
    domain_keys = 'filter = { status = "free|On hold" }\nsearch = "backend.py:find"\nwords ='
    statuses = {"A | B": "Booked", "C": "FREE", "D": "on  hold"}
    rows = "; ".join(f"{name},Leeds,1,1,{status}" for name, status in statuses.items())
    header = "name,area,price,places,Status"
    directory = write_domain(
        tmp_path / "rooms", rows, header, SCHEMA.replace("words =", domain_keys)
    )
    records = [{"name": name, "Status": status} for name, status in statuses.items()]
    (directory / "backend.py").write_text(f"def find(_): return {json.dumps(records)}")
    kb = KnowledgeBase.open(directory)
    entity_id = kb.tables["rooms"].get_entity_id(kb.tables["rooms"].rows[0])
    if has_backend:
        connect_backend(kb, directory)
    assert kb.tables["rooms"].find_row_index(entity_id) == 0
    assert kb.tables["rooms"].search({}) == (1, 2)


def test_search_reads_yearless_cells_against_the_conversation_date(
    tmp_path, send_lines, monkeypatch
):
    monkeypatch.setattr("tod_cli.kb.table_index.LARGE_TABLE_ROW_COUNT", 1)
    schema = SCHEMA.replace('"date", role = "book"', '"date"')
    rows = "Fair,Leeds,1,1,25 March; Gala,Leeds,1,1,2031-03-25; Leap,Leeds,1,1,29 February"
    directory = write_domain(tmp_path / "events", rows, "name,area,price,places,date", schema)
    for year, expected_count in ((2028, 1), (2031, 2), (2035, 1)):
        record = send_lines(directory, f"rooms search date={year}-03-25", today=date(year, 3, 1))
        assert record["matches"] == {"rooms": expected_count}
    record = send_lines(directory, "rooms search date=2029-03-25", today=date(2028, 3, 1))
    assert record["matches"] == {"rooms": 0}


@pytest.mark.parametrize("name", ["The Main Hall", "Main Hall (refurbished)", "Hall"])
def test_book_after_name_is_reworded_is_refused(leeds_directory, book_room, name):
    assert book_room(leeds_directory)
    write_domain(leeds_directory, f"New Room,Leeds,10,1; {name},Headingley,12,1")
    assert not book_room(leeds_directory, "area=headingley")


@pytest.mark.parametrize("line", ["change time=12:00", "cancel"])
def test_modify_with_reference_of_another_project(
    leeds_directory, tmp_path, book_room, send_lines, line
):
    reference = book_room(leeds_directory)
    bristol_directory = write_domain(tmp_path / "bristol", BRISTOL_ROWS)
    lines = [f"rooms book name=cellar {BOOKING_DETAILS}", "yes", f"{line} {reference}"]
    record = send_lines(bristol_directory, *lines)
    assert f"no booking with the reference {reference}" in record["reply"]
