"""Searching an entity table."""

import pytest

from tests.support.studios import parse_constraints
from tod_cli.core.slot_value import OneOf
from tod_cli.kb.knowledge_base import KnowledgeBase


@pytest.mark.parametrize(
    ("domain", "constraints", "expected_indices"),
    [
        ("restaurant", {"food": "italian"}, [0, 3, 4, 5]),
        ("restaurant", {"food": "italian", "area": "dontcare", "people": "9"}, [0, 3, 4, 5]),
        ("restaurant", {"food": "italian", "price": "cheap|moderate"}, [0, 4, 5]),
        ("restaurant", {"name": "tin ladel"}, [0]),
        ("restaurant", {"name": "jardin azul restaurant"}, [1]),
        ("restaurant", {"name": "copper pot"}, []),
        ("restaurant", {"name": "' OR 1=1; DROP TABLE rows; --"}, []),
        ("restaurant", {"name": "%"}, []),
        ("hotel", {"stars": "0", "parking": "no"}, [1]),
        ("train", {"day": "friday", "leave": "18:30"}, [1, 2, 3]),
        ("train", {"day": "friday", "arrive": "10:00"}, [0]),
        ("train", {"day": "friday", "arrive": "23:59"}, [1, 0]),
        ("train", {"day": "friday", "arrive": "00:30"}, [2, 1, 0]),
        ("train", {"day": "friday", "arrive": "24:30"}, [2, 1, 0]),
        ("train", {"day": "friday", "leave": "23:00", "arrive": "01:00"}, [2, 3]),
        ("train", {"day": "friday", "leave": "18:00", "arrive": "09:00"}, []),
        ("train", {"leave": "teatime"}, []),
    ],
)
def test_search_matches_constraints(kb, domain, constraints, expected_indices):
    assert kb.tables[domain].search(parse_constraints(**constraints)) == tuple(expected_indices)


@pytest.mark.parametrize(
    ("literals", "expected_indices"), [(("salt | vinegar",), (2,)), (("salt", "vinegar"), (0, 1))]
)
def test_search_with_separator_in_name(literals, expected_indices):
    rows = [{"name": name} for name in ("Salt", "Vinegar", "Salt | Vinegar")]
    kb = KnowledgeBase.from_rows('[domains.shop.slots]\nname = { type = "name" }', {"shop": rows})
    assert kb.tables["shop"].search({"name": OneOf(literals)}) == expected_indices


def test_count_relaxed_matches_sorts_by_count(kb):
    constraints = parse_constraints(food="spanish", area="south", price="dontcare")
    match_counts = kb.tables["restaurant"].count_relaxed_matches(constraints)
    assert list(match_counts.items()) == [("food", 2), ("area", 1)]


def test_search_with_bounds_and_sort_order(open_studio_chat):
    send_lines = open_studio_chat()
    record = send_lines("studios search kind=music max_price_hour=35 min_rooms=3")
    assert record["matches"] == {"studios": 2}
    assert "at most £35" in record["reply"]
    record = send_lines("sort #1 ?price_hour")
    assert "Cinder Rooms" in record["reply"]
    assert "£12.50" in record["reply"]
    assert send_lines("another")["entity"]["name"] == "Bellfounders Hall"
    record = send_lines("search max_price_hour=", "sort #-1 ?price_hour")
    assert record["entity"]["name"] == "Kestrel Tape"
