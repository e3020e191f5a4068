"""Reading a corpus through an evaluation context."""

import pytest

from tod_cli.core.errors import TodError
from tod_cli.evaluation.context import CorpusInventory


def test_read_dialogues_normalizes_requested_id(create_context):
    [dialogue] = create_context().read_dialogues(None, ["d1"])
    assert dialogue.id == "D1.json"


def test_read_dialogues_suggests_closest_id(create_context):
    with pytest.raises(TodError, match=r'no dialogue "d11"\. Did you mean "d1"'):
        list(create_context().read_dialogues(None, ["d11"]))


def test_read_dialogues_fills_inventory(create_context):
    inventory = CorpusInventory()
    list(create_context().read_dialogues(None, inventory=inventory))
    assert {slot for _, slot in inventory.labeled_slots} == {"food", "area", "people"}
    assert inventory.ids_by_split == {None: {"d1"}}
