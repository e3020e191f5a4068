"""Reading and exporting ConvLab-3 data sets."""

import json
import zipfile

import pytest

from tests.support.cli import write_json_lines
from tests.support.multiwoz_fixture import TABLES, write_release
from tod_cli.core.errors import TodError
from tod_cli.data.corpus import open_corpus, read_corpus
from tod_cli.data.exporter import export_corpus
from tod_cli.data.formats import multiwoz

GOAL_DIALOGUE = {
    "id": "ride",
    "goal": {
        "taxi": {"info": {"leaveAt": "09:15"}, "reqt": ["car type"]},
        "train": {"info": {}, "reqt": ["trainID", "price"], "book": {"people": 2, "invalid": True}},
    },
    "turns": [{"user": "a cab", "state": {"taxi": {"leave": "09:15"}}, "system": "Where to?"}],
}


def write_dataset(path, dataset, state, side_files=None):
    turn = {"speaker": "user", "utterance": "hello", "utt_idx": 0, "state": state}
    record = {"dataset": dataset, "data_split": "test", "dialogue_id": f"{dataset}-test-0"}
    empty_state = {domain: dict.fromkeys(slots, "") for domain, slots in state.items()}
    files = {
        "dialogues.json": [record | {"original_id": 0, "turns": [turn]}],
        "ontology.json": {"state": empty_state},
        **(side_files or {}),
    }
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(f"data/{name}", json.dumps(content))
    return path


def export_dialogues(tmp_path, dialogues, output_name):
    source = write_json_lines(tmp_path / "source.jsonl", dialogues)
    export_corpus(source, tmp_path / output_name, "convlab")
    return tmp_path / output_name


@pytest.mark.parametrize(
    ("dataset", "domain", "slots", "expected_slots"),
    [
        ("woz", "restaurant", ["price range", "phone"], ["pricerange", "phone"]),
        ("camrest", "restaurant", ["price range"], ["pricerange"]),
        ("diners", "restaurant", ["price"], ["price"]),
        ("crosswoz", "酒店", ["价格"], ["价格"]),
        ("tm1", "cinema", ["name.movie"], ["name_movie"]),
    ],
)
def test_open_corpus_labels_match_ontology(tmp_path, dataset, domain, slots, expected_slots):
    state = {domain: dict.fromkeys(slots, "low")}
    corpus = open_corpus(write_dataset(tmp_path / "data.zip", dataset, state))
    [dialogue] = corpus.read_dialogues()
    schema = corpus.knowledge_base.schema if corpus.knowledge_base else multiwoz.load_schema()
    assert dialogue.id == f"{dataset}-test-0"
    assert list(dialogue.turns[0].state) == [(domain, slot) for slot in expected_slots]
    assert set(dialogue.turns[0].state) <= set(schema.get_state_keys())


def test_open_corpus_refuses_colliding_slot_names(tmp_path):
    path = write_dataset(tmp_path / "data.zip", "tm1", {"cinema": {"a.b": "x", "a_b": "y"}})
    with pytest.raises(TodError, match='both read as "a_b"'):
        _ = open_corpus(path).knowledge_base


@pytest.mark.parametrize("relative_path", ["data.zip", "."])
def test_open_corpus_ignores_side_files(tmp_path, relative_path):
    side_files = {"db.json": {"cafe": []}, "CafeDB.json": [{"name": "fig"}], "test.json": [1]}
    write_dataset(tmp_path / "data.zip", "cafes", {"cafe": {"price": "low"}}, side_files)
    (tmp_path / "shuffled_dial_ids.json").write_text('[{"test": [0]}]')
    assert [dialogue.id for dialogue in read_corpus(tmp_path / relative_path)] == ["cafes-test-0"]


def test_open_corpus_loads_multiwoz_tables(tmp_path):
    tables = {f"{domain}_db.json": rows for domain, rows in TABLES.items()}
    path = write_dataset(tmp_path / "data.zip", "multiwoz21", {"hotel": {"area": "north"}}, tables)
    assert open_corpus(path).knowledge_base.tables["hotel"].rows[0]["name"] == "marsh hotel"


def test_export_corpus_numbers_ids_within_each_split(tmp_path):
    export_corpus(write_release(tmp_path / "woz.zip"), tmp_path / "out.json", "convlab")
    records = json.loads((tmp_path / "out.json").read_text())
    expected_ids = ["multiwoz21-train-0", "multiwoz21-validation-0", "multiwoz21-test-0"]
    assert [record["dialogue_id"] for record in records] == expected_ids


def test_export_corpus_uses_convlab_goal_slots(tmp_path):
    [record] = json.loads(export_dialogues(tmp_path, [GOAL_DIALOGUE], "out.json").read_text())
    ontology = json.loads((tmp_path / "out.ontology.json").read_text())
    assert record["domains"] == ["taxi", "train"]
    assert record["goal"]["inform"] == {
        "taxi": {"leave at": "09:15"},
        "train": {"book people": "2"},
    }
    assert record["goal"]["request"] == {
        "taxi": {"type": ""},
        "train": {"train id": "", "price": ""},
    }
    assert {"train id", "price", "leave at"} <= ontology["domains"]["train"]["slots"].keys()


def test_export_corpus_writes_dataset_directory(tmp_path):
    path = export_dialogues(tmp_path, [GOAL_DIALOGUE], "rides/data.zip")
    [sample] = json.loads(path.with_name("dummy_data.json").read_text())
    [dialogue] = read_corpus(path.parent)
    assert sample["dialogue_id"] == "rides-train-0"
    assert path.with_name("preprocess.py").is_file()
    assert dialogue.id == "ride"
    assert dialogue.turns[0].state.nested() == {"taxi": {"leave": "09:15"}}


def test_export_corpus_overwrites_only_its_own_ontology(tmp_path):
    export_dialogues(tmp_path, [GOAL_DIALOGUE], "dialogues.json")
    export_dialogues(tmp_path, [GOAL_DIALOGUE], "dialogues.json")
    (tmp_path / "ontology.json").write_text("{}")
    with pytest.raises(TodError, match="not written by tod"):
        export_dialogues(tmp_path, [GOAL_DIALOGUE], "dialogues.json")
    assert (tmp_path / "ontology.json").read_text() == "{}"
