"""Searching and booking through a user's back end."""

import logging
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.cli import parse_json_lines, run_cli
from tests.support.studios import parse_constraints
from tod_cli.core.slot_value import DONT_CARE, OneOf
from tod_cli.kb import failures
from tod_cli.kb.booking_store import BookingStore
from tod_cli.kb.remote_table import RemoteTable
from tod_cli.kb.table import SortOrder

BACKEND_SOURCE = """
import time
def find(constraints):
    print("looking")
    if constraints.get("area") == "harbour":
        raise KeyError("secret")
    if constraints.get("area") == "millfield":
        time.sleep(30)
    return [{"Name": "Pop-up", "kind": constraints.get("kind"), "parking": True}]
async def book(booking):
    if booking["details"]["time"] == "13:00":
        raise ValueError("we are at lunch")
    open(__file__ + ".log", "a").write(f"{booking['action']} {booking['key']}\\n")
"""
BACKEND_SCHEMA_EDITS = (
    ("format = 2", "format = 2\ntimeout = 0.2"),
    ("booking = {", 'search = "backend.py:find"\nbooking = { function = "backend.py:book",'),
)


@pytest.fixture
def open_backend_chat(open_studio_chat):
    def open_with_backend(*schema_edits, backend_source=BACKEND_SOURCE):
        return open_studio_chat(*BACKEND_SCHEMA_EDITS, *schema_edits, backend_source=backend_source)

    return open_with_backend


def test_connect_backend_searches_and_books(open_backend_chat, studio_directory):
    send_lines = open_backend_chat()
    assert send_lines("studios search kind=dance")["entity"]["name"] == "Pop-up"
    assert send_lines("book date=2027-03-12 time=14:00", "yes")["booking"]["status"] == "booked"
    send_lines("/undo", "yes")
    log_fields = (studio_directory / "backend.py.log").read_text().split()
    assert log_fields[::2] == ["book", "cancel", "book"]
    assert len(set(log_fields[1::2])) == 3


@pytest.mark.parametrize("error_name", ["ValueError", "BookingRefusedError"])
def test_book_refused_with_backend_message(open_backend_chat, error_name):
    backend_source = "from tod_cli.kb.failures import BookingRefusedError"
    backend_source += BACKEND_SOURCE.replace("ValueError", error_name)
    send_lines = open_backend_chat(backend_source=backend_source)
    record = send_lines("studios search kind=dance", "book date=2027-03-12 time=13:00", "yes")
    assert record["booking"] == {"status": "failed", "reason": "we are at lunch"}
    assert not BookingStore.open_persistent().list_bookings()


def test_chat_json_sends_backend_output_to_stderr(open_backend_chat, studio_directory):
    open_backend_chat()
    stdin = "\ufeff/set kind dance\n/kb\n"
    process = run_cli("chat", "--domain", studio_directory, "--json", stdin=stdin)
    assert parse_json_lines(process.stdout)[1]["matches"] == {"studios": 1}
    assert "looking" in process.stderr


def test_change_booking_from_earlier_process(open_backend_chat, open_studio_chat):
    send_lines = open_backend_chat()
    record = send_lines("studios search kind=dance", "book date=2027-03-12 time=14:00", "yes")
    send_lines = open_studio_chat(backend_source=BACKEND_SOURCE)
    record = send_lines(f"studios change time=15:00 {record['booking']['reference']}", "yes")
    assert record["booking"]["status"] == "changed"


def test_search_timeout_excludes_queue_time(open_backend_chat):
    slow_source = BACKEND_SOURCE.replace('print("looking")', "time.sleep(0.25)")
    send_lines = open_backend_chat(("= 0.2", "= 0.7"), backend_source=slow_source)
    table = send_lines.chat.kb.tables["studios"]
    with ThreadPoolExecutor(4) as executor:
        results = list(executor.map(table.search, [parse_constraints(kind="dance")] * 4))
    assert results == [(0,)] * 4


@pytest.mark.parametrize(
    ("area", "expected_text"), [("harbour", "KeyError"), ("millfield", "0.2 seconds")]
)
def test_search_reports_exception_or_timeout(open_backend_chat, area, expected_text, caplog):
    record = open_backend_chat()("studios search kind=dance", f"search area={area}")
    assert expected_text in record["reply"]
    assert "secret" not in record["reply"] + caplog.text
    assert ("backend.py, line 6" in caplog.text) == (expected_text == "KeyError")
    assert record["state"] == {"studios": {"kind": "dance", "area": area}}


def test_search_logs_traceback_at_debug_level(open_backend_chat, caplog):
    table = open_backend_chat().chat.kb.tables["studios"]
    caplog.set_level(logging.DEBUG, logger="tod_cli.kb")
    with pytest.raises(failures.SearchUnavailableError) as error_info:
        table.search(parse_constraints(area="harbour"))
    assert error_info.value.reason == failures.BackendException("KeyError")
    assert 'raise KeyError("secret")' in caplog.text


def test_open_does_not_run_backend(open_studio_chat):
    send_lines = open_studio_chat(*BACKEND_SCHEMA_EDITS)
    assert send_lines("studios search kind=dance")["matches"] == {"studios": 3}


def test_remote_search_passes_constraints_as_strings(kb):
    calls = []

    def find_rows(constraints):
        calls.append(constraints)
        return []

    constraints = {
        "name": OneOf(("salt | vinegar",)),
        "area": OneOf(("north", "south")),
        "food": DONT_CARE,
    }
    RemoteTable(kb.tables["restaurant"], find_rows).search(constraints)
    assert calls == [{"name": "salt | vinegar", "area": "north|south"}]


def test_remote_search_sorts_unknown_cells_last(kb):
    records = [{"name": "A"}, {"name": "B", "stars": 2}, {"name": "C", "stars": 10}]
    table = RemoteTable(kb.tables["hotel"], lambda _constraints: records)
    assert table.search({}, SortOrder("stars", descending=True)) == (2, 1, 0)


@pytest.mark.parametrize(
    ("result", "expected_reason"),
    [(None, failures.BackendInvalidResult()), ([{"stars": 2}], failures.BackendMissingKey("name"))],
)
def test_remote_search_with_invalid_result(kb, result, expected_reason):
    table = RemoteTable(kb.tables["hotel"], lambda _constraints: result)
    with pytest.raises(failures.SearchUnavailableError) as error_info:
        table.search({})
    assert error_info.value.reason == expected_reason
