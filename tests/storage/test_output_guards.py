"""Checks of output paths."""

from tod_cli.storage.atomic_write import write_atomically
from tod_cli.storage.output_guards import check_output_directory, check_output_file


def test_check_output_file_removes_only_its_stale_temporaries(tmp_path):
    for name in (".out.jsonl.0123abcd.part", ".out.jsonl.part", ".film.mp4.part"):
        (tmp_path / name).touch()
    check_output_file(tmp_path / "out.jsonl")
    assert [path.name for path in tmp_path.iterdir()] == [".film.mp4.part"]


def test_check_output_file_keeps_temporary_file_of_running_writer(tmp_path):
    with write_atomically(tmp_path / "out.jsonl") as temporary_path:
        temporary_path.write_text("data")
        check_output_file(tmp_path / "out.jsonl")
    assert (tmp_path / "out.jsonl").read_text() == "data"


def test_check_output_directory_removes_stale_temporaries_inside(tmp_path):
    (tmp_path / ".model.json.part").touch()
    (tmp_path / ".model.json.part.lock").touch()
    check_output_directory(tmp_path)
    assert not any(tmp_path.iterdir())
