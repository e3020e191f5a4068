import json
import zipfile

import pytest

from tod_cli.core.errors import TodError
from tod_cli.data.corpus import read_corpus
from tod_cli.data.formats.native import write_dialogues


def write_nested(path, depth):
    path.write_text('{"turns": [], "a": ' + "[" * depth + "]" * depth + "}")
    return path


def test_read_corpus_accepts_maximum_depth(tmp_path):
    write_dialogues(tmp_path / "copy.jsonl", read_corpus(write_nested(tmp_path / "a.json", 900)))
    assert (tmp_path / "copy.jsonl").read_text().count("[") == 901


def test_read_corpus_refuses_greater_depth(tmp_path):
    with pytest.raises(TodError, match=r"line 1 .*levels deep"):
        list(read_corpus(write_nested(tmp_path / "a.json", 901)))


def test_read_corpus_ignores_brackets_in_strings(tmp_path):
    text = '\\"[' * 2000 + "\\"
    (tmp_path / "a.json").write_text(json.dumps({"turns": [{"user": text, "system": text}]}))
    [dialogue] = read_corpus(tmp_path / "a.json")
    assert dialogue.turns[0].user == text


@pytest.mark.parametrize("item", ["[],", "{},"])
def test_read_corpus_refuses_dense_json(tmp_path, item):
    (tmp_path / "a.json").write_text("[" + item * 7_000_000 + "0]")
    with pytest.raises(TodError, match="nearly empty JSON values"):
        list(read_corpus(tmp_path / "a.json"))


def test_read_corpus_refuses_high_compression_ratio(tmp_path, monkeypatch):
    monkeypatch.setattr("tod_cli.data.archive.MIN_RATIO_CHECKED_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.json", "[]," * 100_000)
    with pytest.raises(TodError, match="over 100 times its size"):
        list(read_corpus(tmp_path / "a.zip"))
