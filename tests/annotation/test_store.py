"""The output file: its format, crash safety, and the guards against losing work."""

import errno
import stat

import msgspec
import pytest

from tests.support.annotation import ENTER, read_label_values, read_turn_records
from tod_cli.annotation.store import AnnotationStore
from tod_cli.annotation.turn_annotation import AnnotatorLabel, TurnAnnotation
from tod_cli.core.errors import TodError
from tod_cli.data.exporter import export_corpus


@pytest.fixture
def pending_path(output_path, monkeypatch):
    """The pending file, which every save to a non-empty output then uses."""
    monkeypatch.setattr("tod_cli.annotation.store.MAX_REWRITE_BYTES", 0)
    return output_path.with_suffix(".jsonl.pending")


def test_turn_annotation_encodes_stored_keys_in_order():
    annotation = TurnAnnotation(
        decision="disputed",
        annotator="first",
        updates={},
        command_updates={},
        active_domain="hotel",
        flag="note",
        corrected_response="response",
        conflicts=(("hotel", "area"),),
        candidate_labels=(AnnotatorLabel("second", {}),),
        review_reason="reason",
    )
    assert msgspec.json.encode(annotation) == (
        b'{"decision":"disputed","by":"first","sets":{},"given":{},"domain":"hotel","flag":"note",'
        b'"reply":"response","conflicts":[["hotel","area"]],'
        b'"opinions":[{"by":"second","sets":{}}],"review":"reason"}'
    )


def test_store_recovers_pending_changes_after_crash(
    annotate_file, output_path, pending_path, monkeypatch
):
    with monkeypatch.context() as crash:
        crash.setattr(AnnotationStore, "__exit__", lambda self, *_: self._lock.release())
        annotate_file(ENTER * 4 + "u")
    with pending_path.open("a") as pending_file:
        pending_file.write('{"id": "truncat')
    expected_values = ["italian south", "cheap italian south", "centre cheap italian"]
    assert read_label_values(output_path) == expected_values
    annotate_file("")
    assert len(read_turn_records(output_path)) == 3
    assert not pending_path.exists()


def test_save_gives_pending_file_mode_of_output(annotate_file, output_path, pending_path):
    annotated = annotate_file(ENTER).dialogues[0]
    output_path.chmod(0o600)
    with AnnotationStore(output_path) as store:
        store.save(annotated)
        assert stat.S_IMODE(pending_path.stat().st_mode) == 0o600


def test_accept_on_full_disk_stays_on_turn(annotate_file, output_path, monkeypatch):
    def raise_no_space(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    annotate_file(ENTER)
    monkeypatch.setattr("os.fsync", raise_no_space)
    assert annotate_file(ENTER * 2).cursor.turn_index == 1
    assert read_label_values(output_path) == ["italian south", None, None]


def test_store_refuses_input_as_output(annotate_file):
    with pytest.raises(TodError, match="is an input"):
        annotate_file(ENTER, output_name="in.jsonl")


def test_store_refuses_file_without_annotations(annotate_file, tmp_path):
    annotate_file("")
    with pytest.raises(TodError, match="not written by `tod annotate`"):
        AnnotationStore(tmp_path / "in.jsonl")


def test_store_refuses_locked_file(annotate_file, output_path):
    annotate_file(ENTER)
    expected_text = output_path.read_text()
    with AnnotationStore(output_path), pytest.raises(TodError, match="Another tod"):
        AnnotationStore(output_path)
    assert output_path.read_text() == expected_text


def test_save_keeps_manually_added_keys(annotate_file, output_path):
    annotate_file(ENTER)
    output_path.write_text(output_path.read_text().replace('"user"', '"mood":"calm","user"', 1))
    annotate_file(ENTER)
    assert read_turn_records(output_path)[0]["mood"] == "calm"


def test_export_refuses_to_overwrite_annotations(annotate_file, output_path, tmp_path):
    annotate_file(ENTER)
    with pytest.raises(TodError, match="holds annotations"):
        export_corpus(tmp_path / "in.jsonl", output_path, "tod")
