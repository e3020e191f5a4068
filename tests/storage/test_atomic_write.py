"""Atomic replacement and appending."""

import pytest

from tod_cli.storage.atomic_write import append_at_offset, write_atomically


def test_write_atomically_reuses_stale_temporary_directory(tmp_path):
    (tmp_path / ".domain.part" / "stale").mkdir(parents=True)
    with write_atomically(tmp_path / "domain") as temporary_path:
        temporary_path.mkdir()
    assert [path.name for path in tmp_path.rglob("*")] == ["domain"]


def test_write_atomically_keeps_target_after_error(tmp_path):
    target = tmp_path / "out.jsonl"
    target.write_text("old")
    with pytest.raises(RuntimeError), write_atomically(target) as temporary_path:
        temporary_path.write_text("partial")
        raise RuntimeError
    assert target.read_text() == "old"
    assert list(tmp_path.iterdir()) == [target]


def test_append_at_offset_discards_interrupted_write(tmp_path):
    path = tmp_path / "events.jsonl"
    path.write_bytes(b"first\nsec")
    assert append_at_offset(path, 6, b"second\n") == 13
    assert path.read_bytes() == b"first\nsecond\n"
