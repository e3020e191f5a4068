"""The program in a pseudo-terminal, checked through its rendered screen."""

import signal

import pytest

from tests.support.cli import parse_json_lines, run_cli
from tests.support.paths import SAMPLES_DIRECTORY
from tests.support.terminal import Terminal

pytestmark = [pytest.mark.terminal, pytest.mark.shipped_model]

CTRL_C = "\x03"
CTRL_D = "\x04"
SAMPLE_PATH = SAMPLES_DIRECTORY / "dinner.json"


@pytest.fixture
def start_terminal(tmp_path, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    terminals = []

    def start_process(*arguments):
        terminal = Terminal(tmp_path, *arguments)
        terminals.append(terminal)
        return terminal

    yield start_process
    for terminal in terminals:
        terminal.child.close(force=True)


def kill_process(terminal):
    terminal.child.kill(signal.SIGKILL)
    terminal.child.wait()


def test_chat_completes_clears_line_and_resumes_after_kill(start_terminal):
    terminal = start_terminal("chat")
    terminal.wait_for_prompt("")
    terminal.wait_for_text("you> oops", after="oops")
    terminal.wait_for_prompt(after=CTRL_C)
    terminal.wait_for_text("   restaurant", after="/set rest")
    terminal.wait_for_text("you> /set restaurant", after="\t")
    terminal.wait_for_prompt(after=CTRL_C)
    terminal.wait_for_text("bot>", after="a cheap italian restaurant in the centre\r")
    terminal.wait_for_text("INS  restaurant  food")
    kill_process(terminal)

    resumed_terminal = start_terminal("chat", "--continue")
    resumed_terminal.wait_for_prompt("")
    resumed_terminal.wait_for_text("food=italian", after="/state\r")
    resumed_terminal.wait_for_prompt("")
    assert resumed_terminal.wait_for_exit(after=CTRL_D) == 0


def test_fix_opens_annotation_screen(start_terminal, tmp_path):
    terminal = start_terminal("chat")
    terminal.wait_for_prompt("")
    terminal.wait_for_text("bot>", after="a cheap italian restaurant\r")
    terminal.wait_for_text("Enter accept", after="/fix\r")
    terminal.wait_for_text("Saved to annotations.jsonl", after="earea north\r\r")
    [dialogue] = parse_json_lines((tmp_path / "annotations.jsonl").read_text())
    assert dialogue["turns"][0]["state"]["restaurant"]["area"] == "north"


def test_annotate_handles_resize_and_resumes_after_kill(start_terminal, tmp_path):
    terminal = start_terminal("annotate", SAMPLE_PATH, "-o", "out.jsonl")
    terminal.wait_for_text("  0/")
    terminal.wait_for_text("  2/", after="\r\r")
    terminal.child.setwinsize(12, 30)
    terminal.wait_for_text("turn 3", after="\r")
    kill_process(terminal)

    resumed_terminal = start_terminal("annotate", SAMPLE_PATH, "-o", "out.jsonl")
    resumed_terminal.wait_for_text("  3/")
    assert resumed_terminal.wait_for_exit(after=CTRL_C) == 0
    [report] = parse_json_lines(run_cli("eval", tmp_path / "out.jsonl", "--json").stdout)
    assert report["turns"] == 3


def test_replay_step_continues_as_simulated_chat(start_terminal, data_directory):
    terminal = start_terminal("replay", SAMPLE_PATH, "--step")
    terminal.wait_for_text("c: chat from here")
    terminal.wait_for_prompt(after="c")
    terminal.wait_for_text("Shall I go ahead?", after="book it for 2 on friday at 7pm\r")
    terminal.wait_for_text("Your reference", after="yes\r")
    terminal.wait_for_prompt("")
    assert terminal.wait_for_exit(after=CTRL_D) == 0
    assert not data_directory.exists()
