"""Chunks and slot values from BIO tags."""

import pytest

from tod_cli.core.semantic_frame import SemanticFrame


# The expected chunks follow the start and end conditions of the CoNLL scorer, conlleval.
@pytest.mark.parametrize(
    ("tags", "expected_chunks"),
    [
        ("O O", []),
        ("O B-city I-city O", [("city", 1, 3)]),
        ("B-city B-city", [("city", 0, 1), ("city", 1, 2)]),
        ("I-city I-city", [("city", 0, 2)]),
        ("B-city O I-city", [("city", 0, 1), ("city", 2, 3)]),
        ("B-city I-day I-day", [("city", 0, 1), ("day", 1, 3)]),
        ("I-city B-city I-city", [("city", 0, 1), ("city", 1, 3)]),
        ("B-to-city I-to-city", [("to-city", 0, 2)]),
    ],
)
def test_extract_chunks_matches_conlleval(tags, expected_chunks):
    assert SemanticFrame("flight", tuple(tags.split())).extract_chunks() == expected_chunks


def test_extract_slot_values_joins_repeated_slot():
    frame = SemanticFrame("search", ("B-hotel/area", "O", "B-hotel/area"))
    assert frame.extract_slot_values(["North", "or", "east"]) == {("hotel", "area"): "north|east"}


def test_extract_slot_values_escapes_separator():
    frame = SemanticFrame("search", ("B-venue.name", "I-venue.name", "I-venue.name"))
    values = frame.extract_slot_values(["Salt", "|", "Vinegar"])
    assert values == {("request", "venue_name"): r"salt \| vinegar"}
