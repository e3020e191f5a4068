"""The manual's links resolve and its `sh` blocks run. Most `console` blocks need a person."""

import json
import re
import shlex
import shutil
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest
import typer
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from tests.support.cli import run_cli
from tests.support.paths import GOLDEN_DIRECTORY, REPOSITORY_ROOT, SAMPLES_DIRECTORY
from tests.support.terminal import Terminal
from tod_cli.cli.app import app
from tod_cli.core.schema import BookingRules, Domain, Slot
from tod_cli.dialogue.slash_commands import COMMANDS
from tod_cli.kb.schema_io import parse_schema

DOCS_DIRECTORY = REPOSITORY_ROOT / "docs"
PAGE_PATHS = sorted(DOCS_DIRECTORY.glob("*.md"))
PAGES = {path.stem: path.read_text("utf-8") for path in PAGE_PATHS}
OUTPUT_FILE_OPTIONS = ("-o", "--report", "--save-predictions")
# A pattern for stdout followed by stderr, by subcommand.
EXPECTED_OUTPUT_PATTERNS = {
    "audit": r"\d+ of 15 label+ed turns have suspected errors",
    "bookings": r"ZD78PGAP",  # a reference in the golden `TOD_HOME`
    "chat": r"bot> Hello! I can help with",
    "data check": r"No problems found",
    "data export": r"Wrote \S+: 2 dialogues",
    "eval": r"JGA +\d+\.\d\d",
    "init": r"studios: 12 rows",
    "replay": r"\b([1-9]\d*) of \1 states match",
}


def extract_code_blocks(page_name, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page_name], re.DOTALL)


def extract_commands(page_name):
    """Return the arguments of each `tod` command in the `sh` blocks of `page_name`."""
    lines = "".join(extract_code_blocks(page_name, "sh")).splitlines()
    return [shlex.split(line)[1:] for line in lines]


def is_nonempty(path):
    return any(path.iterdir()) if path.is_dir() else path.stat().st_size > 0


def extract_link_targets(path):
    """Return the target of each link and image in the Markdown file at `path`."""
    targets = []
    for block in MarkdownIt().enable("table").parse(path.read_text("utf-8")):
        for token in block.children or ():
            if token.type == "link_open":
                targets.append(token.attrs["href"])
            elif token.type == "image":
                targets.append(token.attrs["src"])
    return targets


def extract_anchors(path):
    """Return the anchors that GitHub gives the headings of the Markdown file at `path`."""
    anchors = set()
    for token, next_token in pairwise(MarkdownIt().parse(path.read_text("utf-8"))):
        if token.type == "heading_open":
            heading = "".join(child.content for child in next_token.children)
            anchors.add(re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-"))
    return anchors


def is_broken_link(page_path, target):
    """Return whether `target` is relative to `page_path` and names a missing file or anchor."""
    url = urlsplit(target)
    if url.scheme:
        return False
    target_path = page_path.parent / unquote(url.path) if url.path else page_path
    if not target_path.exists():
        return True
    return bool(url.fragment) and unquote(url.fragment) not in extract_anchors(target_path)


def iter_leaf_commands(group):
    for command in group.commands.values():
        if getattr(command, "commands", None):
            yield from iter_leaf_commands(command)
        else:
            yield command


def invoke_cli(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.mark.shipped_model
@pytest.mark.parametrize("page_name", [name for name in PAGES if extract_commands(name)])
def test_a_pages_commands_run(page_name, tmp_path, monkeypatch, data_directory):
    for directory in (DOCS_DIRECTORY, SAMPLES_DIRECTORY):
        shutil.copytree(directory, tmp_path / directory.name)
    if page_name == "bookings":
        shutil.copytree(GOLDEN_DIRECTORY / "home", data_directory)
    monkeypatch.chdir(tmp_path)
    for arguments in extract_commands(page_name):
        process = run_cli(*arguments, stdin="hello\n")
        output = process.stdout + process.stderr
        transcript = f"tod {shlex.join(arguments)}\n{output}"
        subcommand = " ".join(arguments[:2]) if arguments[0] == "data" else arguments[0]
        assert process.returncode == 0, transcript
        assert "Traceback" not in output, transcript
        assert re.search(EXPECTED_OUTPUT_PATTERNS[subcommand], output), transcript
        for option, value in pairwise(arguments):
            if option in OUTPUT_FILE_OPTIONS:
                assert is_nonempty(tmp_path / value), transcript


@pytest.mark.parametrize(
    "page_path", [REPOSITORY_ROOT / "README.md", *PAGE_PATHS], ids=lambda path: path.name
)
def test_relative_links_and_anchors_resolve(page_path):
    targets = extract_link_targets(page_path)
    assert [target for target in targets if is_broken_link(page_path, target)] == []


def test_is_broken_link_detects_missing_file_and_anchor(tmp_path):
    page_path = tmp_path / "page.md"
    page_path.write_text(
        "# The `--json` flag\n[a](#the---json-flag) [b](page.md#absent) ![c](absent.svg)\n"
    )
    targets = extract_link_targets(page_path)
    assert [is_broken_link(page_path, target) for target in targets] == [False, True, True]


@pytest.mark.torch
@pytest.mark.terminal
def test_tutorial_trains_annotates_and_trains_again(tmp_path, monkeypatch, small_synthetic_pool):
    """Run the tutorial's commands with a tiny backbone and few synthetic examples."""
    from tests.support.tiny_backbones import save_backbone  # imports torch

    shutil.copytree(DOCS_DIRECTORY, tmp_path / "docs")
    monkeypatch.chdir(tmp_path)
    lines = extract_code_blocks("domains", "console")[0].splitlines()
    train_arguments, annotate_arguments, fine_tune_arguments = (
        shlex.split(line)[2:] for line in lines
    )
    backbone_directory = save_backbone(tmp_path / "t5")

    invoke_cli(*extract_commands("domains")[0])
    invoke_cli(*train_arguments, "--epochs", "1", "--backbone", str(backbone_directory))
    terminal = Terminal(tmp_path, *annotate_arguments)
    terminal.wait_for_text("0/4")
    terminal.wait_for_text("Every turn is done", after="\r" * 4)
    assert terminal.wait_for_exit(after="q") == 0
    invoke_cli(*fine_tune_arguments, "--epochs", "1")
    record = json.loads((tmp_path / "better" / "model.json").read_bytes())["training"][-1]
    assert record["start"] == "model"
    assert record["data"] == ["labels.jsonl"]


@pytest.mark.shipped_model
def test_api_examples_run(tmp_path, monkeypatch, capsys):
    shutil.copytree(SAMPLES_DIRECTORY, tmp_path / "sample_dialogues")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(extract_code_blocks("api", "python")), {})
    output = capsys.readouterr().out
    assert "'food': 'thai'" in output
    assert float(output.split()[-1]) > 50


def test_help_of_every_command_has_an_example():
    for command in iter_leaf_commands(typer.main.get_command(app)):
        assert "Example: tod " in command.help


def test_every_slash_command_is_documented():
    assert [name for name in COMMANDS if f"`{name}" not in PAGES["chat"]] == []


def test_every_schema_key_is_documented():
    keys = {*Domain.__struct_fields__, *Slot.__struct_fields__, *BookingRules.__struct_fields__}
    assert {key for key in keys if f"`{key}`" not in PAGES["domains"]} == {"slots"}


def test_parse_schema_accepts_the_documented_example():
    schema = parse_schema(extract_code_blocks("domains", "toml")[0])
    assert schema.domains["studios"].replies
