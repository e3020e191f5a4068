"""Owner-only files and directories."""

import stat

from tod_cli.storage.atomic_write import write_atomically
from tod_cli.storage.permissions import ensure_private_directory, ensure_private_file


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_ensure_private_file_creates_file(tmp_path):
    ensure_private_file(tmp_path / "history")
    assert get_mode(tmp_path / "history") == 0o600


def test_ensure_private_file_restricts_existing_file(tmp_path):
    path = tmp_path / "history"
    path.write_text("hello")
    path.chmod(0o644)
    ensure_private_file(path)
    assert get_mode(path) == 0o600
    assert path.read_text() == "hello"


def test_ensure_private_directory_restricts_existing_directory(tmp_path):
    tmp_path.chmod(0o755)
    ensure_private_directory(tmp_path)
    assert get_mode(tmp_path) == 0o700


def test_write_atomically_hides_temporary_file_of_private_target(tmp_path):
    ensure_private_file(tmp_path / "chat.jsonl")
    with write_atomically(tmp_path / "chat.jsonl") as temporary_path:
        temporary_path.write_text("secret")
        assert get_mode(temporary_path) == 0o600
