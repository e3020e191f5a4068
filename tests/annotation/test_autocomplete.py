"""Completion, and the confirmation of values that the knowledge base lacks."""

import pytest

from tests.support.annotation import ENTER, TAB, get_panel_text, read_label_values, run_annotation
from tod_cli.api import read_corpus
from tod_cli.core.slot_value import OneOf
from tod_cli.kb.knowledge_base import KnowledgeBase

SEPARATOR_RECORDS = [{"turns": [{"user": "restaurant search Salt | Vinegar"}]}]


@pytest.fixture
def separator_kb(domain_directory):
    """The fixture domain, with a restaurant whose name contains the value separator."""
    with (domain_directory / "restaurant.csv").open("a", encoding="utf-8") as table_file:
        table_file.write("Salt | Vinegar,British,cheap,north,01632 960009,12:00,22:00,6\n")
    return KnowledgeBase.open(domain_directory)


def read_first_label(path):
    [dialogue] = read_corpus(path)
    return dialogue.turns[0].state


def test_correction_confirms_new_value_once(annotate_file, output_path):
    annotate_file("efood basque" + ENTER + "n" + ENTER + "efood spanish" + ENTER * 2)
    annotate_file("efood basque" + ENTER * 2)
    assert read_label_values(output_path)[2] == "basque centre cheap"


@pytest.mark.parametrize(
    "keys",
    [
        "ena sal" + ENTER,
        "ena sal" + TAB + ENTER,
        "ename Salt | Vinegar" + ENTER,
        "e[restaurant] name salt | vinegar" + ENTER,
        "ename salt | vinegra" + ENTER + "t",
    ],
)
def test_correction_keeps_separator_inside_name(separator_kb, tmp_path, output_path, keys):
    session = run_annotation(tmp_path, separator_kb, keys + ENTER, SEPARATOR_RECORDS)
    label = read_first_label(output_path)
    assert label.get_value(("restaurant", "name")) == OneOf(("salt | vinegar",))
    assert "name=salt | vinegar  KB:1" in get_panel_text(session)


def test_correction_splits_alternatives(annotate_file, output_path):
    annotate_file("earea north | centre" + ENTER * 2)
    label = read_first_label(output_path)
    assert label.get_value(("restaurant", "area")) == OneOf(("north", "centre"))
