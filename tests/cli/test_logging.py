"""The `TOD_LOG` environment variable."""

import logging
import subprocess
import sys

import pytest

from tests.support.cli import run_cli
from tod_cli.logging_config import PACKAGE_LOGGER_NAME, configure_logging

API_PROGRAM = "import logging, tod_cli.api; logging.getLogger('tod_cli.example').debug('a record')"

logger = logging.getLogger(f"{PACKAGE_LOGGER_NAME}.example")


@pytest.fixture(autouse=True)
def isolated_package_logger(monkeypatch):
    package_logger = logging.getLogger(PACKAGE_LOGGER_NAME)
    original_level = package_logger.level
    monkeypatch.setattr(package_logger, "handlers", [])
    monkeypatch.setattr(package_logger, "propagate", True)
    monkeypatch.delenv("TOD_LOG", raising=False)
    yield
    package_logger.setLevel(original_level)


def run_python(program):
    command = [sys.executable, "-c", program]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize(("level_name", "line_count"), [("debug", 3), ("INFO", 2), ("warning", 1)])
def test_configure_logging_filters_by_level(capsys, level_name, line_count):
    configure_logging(level_name)
    for level in (logging.DEBUG, logging.INFO, logging.WARNING):
        logger.log(level, "a record")
    assert len(capsys.readouterr().err.splitlines()) == line_count


def test_configure_logging_twice_logs_once(capsys):
    configure_logging("warning")
    configure_logging("debug")
    logger.debug("a record")
    assert capsys.readouterr().err.count("a record") == 1


def test_configure_logging_escapes_control_characters_in_message(capsys):
    configure_logging("debug")
    logger.debug("user=%s", "Łódź\x1b[2J\r\n\u202e")
    [line] = capsys.readouterr().err.splitlines()
    assert line.endswith(r"DEBUG tod_cli.example: user=Łódź\x1b[2J\r\n\u202e")


def test_configure_logging_escapes_and_indents_traceback(capsys):
    configure_logging("debug")
    logger.debug("failed", exc_info=ValueError("first\x07\nsecond"))
    _, *traceback_lines = capsys.readouterr().err.splitlines()
    assert traceback_lines == [r"  ValueError: first\x07", "  second"]


def test_handle_input_logs_cause_chain(capsys, send_lines):
    configure_logging("debug")
    send_lines("/save ~no-such-user/chat.jsonl")
    log_text = capsys.readouterr().err
    assert "RuntimeError" in log_text
    assert "direct cause" in log_text


def test_main_with_debug_level_shows_cause_chain(data_directory, monkeypatch):
    data_directory.write_text("a file, not a directory")
    monkeypatch.setenv("TOD_LOG", "debug")
    result = run_cli("bookings")
    assert result.returncode == 2
    assert "direct cause" in result.stderr
    assert result.stderr.splitlines()[-1].startswith("tod: ")


def test_main_with_invalid_level_prints_one_message(monkeypatch):
    monkeypatch.setenv("TOD_LOG", "loud")
    result = run_cli("bookings")
    [message] = result.stderr.splitlines()
    assert result.returncode == 2
    assert "TOD_LOG='loud' is not a log level" in message


@pytest.mark.parametrize(
    ("level_name", "expected_text"), [("debug", "a record"), ("loud", "is not a log level")]
)
def test_api_import_reads_log_level(monkeypatch, level_name, expected_text):
    monkeypatch.setenv("TOD_LOG", level_name)
    result = run_python(API_PROGRAM)
    [line] = result.stderr.splitlines()
    assert result.returncode == 0
    assert expected_text in line
