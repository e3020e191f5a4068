"""The process's environment: telemetry, closed streams and termination signals."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support.cli import CLI_COMMAND

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell and signals")

TERMINATED_WRITER_PROGRAM = """
import pathlib, signal, sys
from tod_cli.cli.process import install_termination_handlers
from tod_cli.storage.atomic_write import write_atomically

signal.signal(int(sys.argv[2]), signal.SIG_DFL)
install_termination_handlers()
with write_atomically(pathlib.Path(sys.argv[1])) as path:
    path.write_text("partial")
    signal.raise_signal(int(sys.argv[2]))
"""


def run_in_shell(arguments, **options):
    command = ["sh", "-c", f'exec "$@" {arguments}', "sh", *CLI_COMMAND]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, timeout=120, **options)


def test_chat_with_closed_stdin_writes_nothing_outside_tod_home(tmp_path):
    user_home = tmp_path / "user"
    user_home.mkdir()
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))
    }
    result = run_in_shell("chat <&-", env=environment | {"HOME": str(user_home)})
    assert result.returncode == 0
    assert not any(user_home.iterdir())


def test_annotate_with_closed_streams_is_usage_error():
    assert run_in_shell("annotate <&- >&- 2>&-").returncode == 2


def test_version_with_broken_pipe_is_silent():
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    result = run_in_shell("--version", stdout=write_descriptor)
    os.close(write_descriptor)
    assert result.stderr == ""


@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGHUP"])
def test_termination_signal_removes_temporary_file(tmp_path, signal_name):
    signal_number = getattr(signal, signal_name).value
    command = [
        sys.executable,
        "-c",
        TERMINATED_WRITER_PROGRAM,
        tmp_path / "out",
        str(signal_number),
    ]
    assert subprocess.run(command, timeout=120).returncode == 128 + signal_number
    assert not any(tmp_path.iterdir())
