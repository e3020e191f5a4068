"""What `tod init` infers from text, JSON and SQLite tables."""

import json
import sqlite3
from contextlib import closing

import pytest

from tod_cli.core.errors import TodError
from tod_cli.core.inflection import inflect_noun
from tod_cli.schema_inference.create_domain import create_domain


@pytest.fixture
def messages():
    return []


@pytest.fixture
def init_table(tmp_path, messages):
    def create_table(content, name="rooms.csv", encoding=None):
        path = tmp_path / name
        path.write_text(content, encoding or "utf-8")
        kb = create_domain(tmp_path / "out", [path], encoding=encoding, log_message=messages.append)
        return next(iter(kb.tables.values()))

    return create_table


def get_column(table, name):
    return [row[name] for row in table.rows]


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("enrolled", ["2k", "1.2m", "3bn"], ["2000", "1200000", "3000000000"]),
        ("value", ["£1.2m", "-£5"], ["1200000", "-5"]),
        ("population", ["1.2M", "3 million"], ["1200000", "3000000"]),
        ("length", ["25m", "50m"], ["25m", "50m"]),
        ("duration", ["30m", "45m", "1h"], ["30m", "45m", "1h"]),
        ("depth (m)", ["2m", "3"], ["2", "3"]),
        ("share", ["33.333333333333336", "1"], ["33.333333333333336", "1"]),
    ],
)
def test_init_parses_magnitude_suffixes(init_table, header, cells, expected):
    table = init_table(f"name,{header}\n" + "".join(f"x{cell},{cell}\n" for cell in cells))
    assert [list(row.values())[1] for row in table.rows] == expected


def test_init_resolves_number_from_other_column(init_table):
    table = init_table("name;rent;rating\nA;1.200;4,5\nB;900;3\n")
    assert get_column(table, "rent") == ["1200", "900"]


def test_init_refuses_ambiguous_decimal_comma(init_table):
    with pytest.raises(TodError, match=r'line 2: "2,125" in rent may be 2125 or 2\.125'):
        init_table("name;rent\nA;2,125\nB;9\n")


@pytest.mark.parametrize(
    "last_row", ["Sum,east,30", "Total,east,14", "Total Fitness,,14", "Dim Sum,east,30", "Sum,,14"]
)
def test_init_keeps_entity_named_like_total(init_table, last_row):
    assert len(init_table(f"name,area,price\nA,north,10\nB,south,20\n{last_row}\n").rows) == 3


@pytest.mark.parametrize(
    "last_row", ["Sum,,30", "TOTAL:,,31", "Grand Total,,", "Total,2 rooms,30", ",Total,30", ",,30"]
)
def test_init_omits_total_row(init_table, last_row):
    table = init_table(f"name,area,price\nA,north,10\nB,south,20\n{last_row}\n")
    assert get_column(table, "name") == ["A", "B"]


@pytest.mark.parametrize(("price", "row_count"), [(33, 2), (15, 3)])
def test_init_distinguishes_stale_total_from_entity(init_table, price, row_count):
    assert len(init_table(f"name,price\nA,10\nB,20\nTotal,{price}\n").rows) == row_count


def test_init_reports_subtotal_rows(init_table, messages):
    init_table("name,area,price\nA,n,10\nNorth Total,,10\nB,s,20\nSubtotal,s,20\nSum,,30\n")
    labels = [message.split('"')[1] for message in messages if message.startswith("Left out")]
    assert labels == ["North Total", "Subtotal", "Sum"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("rooms.json", '// exported\n[\n{"name": "A"}\n]'),
        ("rooms.txt", '// exported\n[\n{"name": "A"}\n]'),
        ("rooms.json", "name\nA\n"),
        ("rooms.json", "42"),
        ("rooms.json", "[1, 2]"),
        ("rooms.json", '{"error": "not found"}'),
        ("rooms.json", '{"server": {"port": 1}, "log": {"level": 2}}'),
    ],
)
def test_init_refuses_json_that_is_not_a_table(init_table, name, content):
    with pytest.raises(TodError, match=name):
        init_table(content, name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("rooms.csv", "name\nŁódź\n"),
        ("rooms.json", json.dumps([{"name": "Łódź"}], ensure_ascii=False)),
    ],
)
def test_init_uses_encoding(init_table, name, content):
    assert get_column(init_table(content, name, "cp1250"), "name") == ["Łódź"]


@pytest.mark.parametrize("ordinary_tables", [[], ["cafes"]])
def test_init_omits_sqlite_shadow_tables(tmp_path, ordinary_tables):
    with closing(sqlite3.connect(tmp_path / "all.db")) as database, database:
        database.execute("CREATE VIRTUAL TABLE search USING fts5(name)")
        database.execute("INSERT INTO search VALUES ('Kettle')")
        for name in ordinary_tables:
            database.execute(f"CREATE TABLE {name} AS SELECT name FROM search")
    kb = create_domain(tmp_path / "out", [tmp_path / "all.db"])
    assert list(kb.tables) == (ordinary_tables or ["search"])


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("Status", ["Free", "Booked", "free"], {"status": "Free"}),
        ("Status", ["Free", "Free"], {"status": "Free"}),
        ("Status", ["Booked", ""], {"status": "Available"}),
        (
            "Availability",
            ["In stock", "Low stock", "Sold out"],
            {"availability": "In stock|Low stock"},
        ),
        ("Available", ["1", "0"], {"available": "yes"}),
        ("Booked", ["yes", ""], {"booked": "no"}),
        ("Status", ["New", "Used"], {}),
        ("Parking available", ["yes", "no"], {}),
    ],
)
def test_init_infers_filter(init_table, header, cells, expected):
    rows = "".join(f"Room {index},{cell}\n" for index, cell in enumerate(cells))
    assert init_table(f"Name,{header}\n{rows}").domain.filter == expected


def test_init_reports_filter_and_capacity(init_table, messages):
    init_table("Name,Status\nA,Free\nB,Booked\n")
    assert "only rows whose Status is Free are offered (1 of 2)" in messages[0]
    assert "each booking holds its whole row" in messages[1]


@pytest.mark.parametrize(
    "content",
    [
        "Id,Date,Start,Duration (min)\nA1,2027-03-25,09:00,20\n",
        "Id,Start,Duration (min)\nA1,25/03/2027 09:00,20\n",
    ],
)
def test_init_infers_exclusive_appointment(init_table, messages, content):
    rules = init_table(content).domain.booking
    assert rules.needs == ()
    assert rules.capacity is None
    assert rules.minutes == 20
    assert "takes one booking" in messages[0]


def test_init_infers_capacity_column(init_table):
    rules = init_table("Name,Date,Time,Places\nYoga,2027-03-25,09:00,12\n").domain.booking
    assert rules.capacity == "places"
    assert rules.party == "people"


@pytest.mark.parametrize(
    "forms",
    [
        ("child", "children"),
        ("book shelf", "book shelves"),
        ("series", "series"),
        ("cafe", "cafes"),
        ("place of interest", "places of interest"),
    ],
)
def test_inflect_noun_from_either_form(forms):
    assert [inflect_noun(form) for form in forms] == [forms, forms]


def test_init_stores_inflected_nouns(init_table):
    domain = init_table("name,shelves\nA,2\n", "children_2027.csv").domain
    assert domain.words == ("child", "children")
    assert domain.slots["shelves"].units == ("shelf", "shelves")


@pytest.mark.parametrize("header", ["Booked by", "Patient name", "Client"])
@pytest.mark.parametrize("vacant_cell", ["", "Free"])
def test_init_infers_occupant_filter(init_table, messages, header, vacant_cell):
    rows = f"2027-03-25,09:00,Occupant A\n2027-03-25,10:00,{vacant_cell}\n"
    table = init_table(f"Date,Time,{header}\n{rows}")
    assert table.search({}) == (1,)
    assert f"only rows whose {header} is empty" in messages[0]


def test_init_client_column_outside_appointment_list(init_table):
    assert init_table("Name,Client\nA,Acme\nB,\n").domain.filter == {}


def test_init_infers_start_and_end_times(init_table):
    slots = init_table("Id,Date,From,To\nA1,2027-03-25,09:00,09:30\n").domain.slots
    assert (slots["from"].bound, slots["from"].phrase) == ("min", "starting {}")
    assert (slots["to"].bound, slots["to"].phrase) == ("max", "ending {}")


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Status", ["Confirmed", "", "Pending"]),
        ("Status", ["Booked", "", "Pending"]),
        ("Free?", ["N", "Y", "N"]),
        ("Booked", ["x", "", "x"]),
    ],
)
def test_init_infers_appointment_filter(init_table, header, cells):
    rows = "".join(f"2027-03-25,1{hour}:00,{cell}\n" for hour, cell in enumerate(cells))
    assert init_table(f"Date,Time,{header}\n{rows}").search({}) == (1,)


@pytest.mark.parametrize(
    ("header", "cells"),
    [("Opening hours", "09:00-17:00"), ("Hours", "9am to 5pm"), ("Opening,Closing", "9am,5pm")],
)
def test_init_infers_opening_hours(init_table, header, cells):
    table = init_table(f"Name,{header}\nOak,{cells}\n")
    rules = table.domain.booking
    assert (table.rows[0][rules.opens], table.rows[0][rules.closes]) == ("09:00", "17:00")


def test_init_splits_appointment_time_range(init_table):
    table = init_table("Id,Date,Slot\nA1,2027-03-25,09:00 - 09:30\n")
    assert (table.rows[0]["start"], table.rows[0]["end"]) == ("09:00", "09:30")
    assert table.domain.booking.needs == ()


def test_init_keeps_ambiguous_time_range(init_table):
    assert get_column(init_table("Name,Hours\nOak,1:00-5:00 pm\n"), "hours") == ["1:00-5:00 pm"]


@pytest.mark.parametrize(("header", "cell"), [("Notes", ""), ("Notes", "n/a"), ("Client", "")])
def test_init_reports_empty_column(init_table, messages, header, cell):
    table = init_table(f"Name,{header},,Area\nOak,{cell},,north\nElm,{cell},,south\n")
    assert list(table.rows[0]) == ["name", "area"]
    assert messages[:-1] == [f'rooms: left out the column "{header}", which has no values.']


@pytest.mark.parametrize(
    ("content", "expected_names"),
    [
        ("Name,Booked by\nOak,\nElm,\n", {"booked_by"}),
        ("Id,Date,Time,Patient name\nA1,2027-03-25,09:00,\n", {"patient_name"}),
        ("Name,Status,Booked by\nOak,Free,\nElm,Closed,\n", {"status", "booked_by"}),
    ],
)
def test_init_keeps_empty_occupant_column(init_table, content, expected_names):
    table = init_table(content)
    assert set(table.domain.filter) == expected_names
    assert expected_names <= set(table.rows[0])


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("Opening hours", "Mon-Fri 9-5", "no opening hours apply"),
        ("Opens,Closes", "09:00,5 or later", "no closing time applies"),
    ],
)
def test_init_reports_unparsed_hours(init_table, messages, header, cells, expected):
    init_table(f"Name,{header}\nOak,{cells}\n")
    assert expected in messages[-1]
    assert "`opens` and `closes`" in messages[-1]


@pytest.mark.parametrize("cell", ["09:00-17:00", "3"])
def test_init_omits_hours_message_for_range_or_duration(init_table, messages, cell):
    init_table(f"Name,Hours\nOak,{cell}\n")
    assert not any("`closes`" in message for message in messages)


def test_init_reports_column_without_service_slot(tmp_path, messages):
    service = {"service_name": "Rooms_1", "slots": [{"name": "room_name"}], "intents": []}
    services_path = tmp_path / "schema.json"
    services_path.write_text(json.dumps([service]))
    table_path = tmp_path / "rooms.csv"
    table_path.write_text("room_name,Floor\nOak,2\n")
    create_domain(tmp_path / "out", [table_path], services_path, log_message=messages.append)
    assert messages == ['Rooms_1: left out the column "Floor", which matches no slot.']
