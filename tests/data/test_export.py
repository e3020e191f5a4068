"""`tod data export`."""

import pytest

from tests.support.cli import write_json_lines
from tests.support.corpus_files import get_states, get_texts, load_dialogues, write_json
from tests.support.multiwoz_fixture import write_release
from tests.support.sgd_fixture import SGD_DIALOGUE
from tod_cli.core.errors import TodError
from tod_cli.data.exporter import export_corpus
from tod_cli.data.importer import import_corpus

TURNS = [
    {"user": "=1+1", "state": {}, "system": "b"},
    {"user": "c", "state": {"hotel": {"day": "monday"}, "Salon": {"cut_type": "bob"}}},
    {"user": "d", "system": "e"},
    {"user": "f", "state": {"train": {"leave": "09:00", "people": "dontcare"}}, "system": "g"},
]


@pytest.mark.parametrize("output_format", ["tod", "multiwoz", "convlab"])
@pytest.mark.parametrize("turns", [TURNS, TURNS[2:]])
def test_export_corpus_round_trip(tmp_path, output_format, turns):
    record = {"id": "d1", "opening": "Hi", "turns": turns}
    source_path = write_json_lines(tmp_path / "in.jsonl", [record])
    export_corpus(source_path, tmp_path / "out.json", output_format)
    [expected] = load_dialogues(source_path)
    [exported] = load_dialogues(tmp_path / "out.json")
    assert exported.id == "d1"
    assert get_texts(exported) == get_texts(expected)
    assert get_states(exported) == get_states(expected)


def test_export_corpus_preserves_splits(tmp_path):
    export_corpus(write_release(tmp_path / "woz.zip"), tmp_path / "all.json", "convlab")
    dialogue_counts = import_corpus(tmp_path / "all.json", tmp_path / "out")
    assert dialogue_counts == {"train": 1, "dev": 1, "test": 1}
    assert [dialogue.id for dialogue in load_dialogues(tmp_path / "out", "dev")] == ["B2.json"]


@pytest.mark.parametrize("output_format", ["multiwoz", "convlab"])
def test_export_corpus_preserves_spellings_flag(tmp_path, output_format):
    source_path = write_json(tmp_path / "sgd.json", [SGD_DIALOGUE])
    export_corpus(source_path, tmp_path / "out.json", output_format)
    export_corpus(tmp_path / "out.json", tmp_path / "pairs.jsonl", "pairs")
    assert "|" not in (tmp_path / "pairs.jsonl").read_text()


def test_export_corpus_pairs_escape_formulas(tmp_path):
    source_path = write_json_lines(tmp_path / "in.jsonl", [{"id": "=cmd", "turns": TURNS}])
    export_corpus(source_path, tmp_path / "pairs.csv", "pairs")
    assert (tmp_path / "pairs.csv").read_text().splitlines() == [
        "dialogue,turn,input,lev",
        "'=cmd,0,state:  system:  user: =1+1,",
        "'=cmd,1,state:  system: b user: c,[hotel] day monday [Salon] cut_type bob",
    ]


@pytest.mark.parametrize(
    ("output_name", "output_format", "message"),
    [
        ("in.jsonl", "tod", "is an input"),
        ("out.json", "multiwoz", 'turn 0: salon extras = "none" would mean'),
    ],
)
def test_export_corpus_refuses_data_loss(tmp_path, output_name, output_format, message):
    turns = [{"user": "a", "state": {"salon": {"extras": "none"}}}]
    source_path = write_json_lines(tmp_path / "in.jsonl", [{"id": "d1", "turns": turns}])
    with pytest.raises(TodError, match=message):
        export_corpus(source_path, tmp_path / output_name, output_format)
    assert list(tmp_path.iterdir()) == [source_path]
