import io

import pytest
from rich.console import Console

from tod_cli.dialogue.slash_commands import handle_input
from tod_cli.ui.chat.view import ChatView

TERMINAL_WIDTH = 80
INPUT_LINES = ["restaurant search price=cheap", "search 'name=[/red]x'", "/kb", "/help", "/[/b]"]


def render_lines(chat, lines, **view_options):
    output = io.StringIO()
    view = ChatView(chat, console=Console(file=output, width=TERMINAL_WIDTH), **view_options)
    for line in lines:
        view.show(handle_input(chat, line))
    return output.getvalue()


@pytest.fixture
def chat(send_lines):
    return send_lines.chat


def test_show_prints_lev_edits_and_matches(chat):
    output = render_lines(chat, INPUT_LINES)
    assert "[restaurant] price cheap" in output
    assert "INS" in output
    assert "3 matches" in output
    assert "3 without name" in output


def test_show_prints_markup_literally(chat):
    output = render_lines(chat, INPUT_LINES)
    assert "[bold]" in output
    assert "[/red]x" in output
    assert "\x1b" not in output


def test_show_fits_terminal_width(chat):
    output = render_lines(chat, INPUT_LINES)
    assert max(map(len, output.splitlines())) <= TERMINAL_WIDTH


def test_show_unescapes_separator_in_value(chat):
    output = render_lines(chat, [r"/set restaurant name salt \| vinegar"])
    assert "name=salt | vinegar" in output
    assert "\\" not in output


def test_show_kb_lists_domain_without_constraints(chat):
    assert "The Tin Ladle" in render_lines(chat, ["/kb restaurant"])


def test_show_kb_omits_unavailable_rows(chat):
    handle_input(chat, "restaurant search day=friday time=04:00 people=2")
    assert "The Tin Ladle" not in render_lines(chat, ["/kb"])


@pytest.mark.parametrize("quiet", [False, True])
def test_show_explain_adds_explanation_sections(chat, quiet):
    output = render_lines(chat, ["restaurant search price=cheap"], explain=True, quiet=quiet)
    assert "raw [restaurant] price cheap" in output
    assert "rules" in output
