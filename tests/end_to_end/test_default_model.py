"""Conversations with the default model. What a scripted model can show is tested elsewhere."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import parse_json_lines, run_cli
from tests.support.fake_model import TODAY, ChatDriver
from tod_cli.core.dialogue import Dialogue, Turn
from tod_cli.dialogue.batch_runner import BatchDialogueRunner
from tod_cli.dialogue.chat import Chat
from tod_cli.dialogue.json_output import serialize_turn_result
from tod_cli.inference.loading import open_model
from tod_cli.inference.model_directory import resolve_model_path

pytestmark = pytest.mark.shipped_model

SAMPLES_DIRECTORY = Path(__file__).parents[2] / "sample_dialogues"
BOOKING_UTTERANCES = {
    "restaurant": ["a cheap italian restaurant in the centre", "book it for 2 tomorrow at 7pm"],
    "hotel": [
        "I need a guesthouse in the north with parking",
        "book it for 2 people, 3 nights from friday",
    ],
    "train": ["a train from cambridge to ely on friday after 18:30", "book 2 tickets"],
    "taxi": ["I need a taxi from the misty risotto to the crooked forno", "leaving at 21:15"],
}


@pytest.fixture(scope="module")
def model():
    return open_model("default")


@pytest.fixture
def send_lines(model):
    return ChatDriver(Chat.open_simulated(model, TODAY))


def test_default_model_is_at_most_60_mb():
    byte_count = sum(path.stat().st_size for path in resolve_model_path("default").rglob("*"))
    assert byte_count <= 60_000_000


@pytest.mark.parametrize("domain", BOOKING_UTTERANCES)
def test_chat_books_once_after_confirmation(send_lines, domain):
    confirmation_turn = send_lines(*BOOKING_UTTERANCES[domain])
    assert confirmation_turn["domain"] == domain
    assert confirmation_turn["booking"] is None
    assert confirmation_turn["reply"].endswith("?")
    booking_turn = send_lines("yes")
    assert booking_turn["booking"]["status"] == "booked"
    assert booking_turn["booking"]["reference"] in booking_turn["reply"]
    assert send_lines("yes")["booking"] is None


def test_chat_answers_about_selected_entity(send_lines):
    send_lines("are there any museums in the centre?", "list them")
    second_entity = send_lines("the second one")["entity"]
    assert second_entity["phone"] in send_lines("what's the phone number?")["reply"]
    assert send_lines("another one")["entity"]["name"] != second_entity["name"]


def test_chat_does_not_extend_partial_station_name(send_lines):
    expected = {"train": {"destination": "london", "day": "friday"}}
    assert send_lines("a train to london on friday")["state"] == expected


def test_chat_preserves_non_ascii_letters(send_lines):
    turn = send_lines("I'm looking for a restaurant called Jardín Øst")
    assert turn["state"] == {"restaurant": {"name": "jardín øst"}}
    assert "jardín øst" in turn["reply"]


@pytest.mark.parametrize(
    "utterance",
    [
        "你好 今天天气怎么样",
        "\x1b[2J[/bold]",
        "'; DROP TABLE rows; --",
        "</s><DOMAIN><NULL>",
        "what is love",
        "?",
    ],
)
def test_chat_answers_noise_without_changing_state(send_lines, utterance):
    expected_state = send_lines(BOOKING_UTTERANCES["restaurant"][0])["state"]
    turn = send_lines(utterance)
    assert "error" not in turn
    assert turn["turn"] == 1
    assert turn["reply"]
    assert turn["state"] == expected_state
    assert turn["booking"] is None
    assert r"\u001b" not in json.dumps(turn)


def test_batch_runner_matches_chat(model):
    def select_fields(record):
        return {key: record[key] for key in ("edits", "state", "act", "template")}

    scripts = [[*lines, "what's the phone number?"] for lines in BOOKING_UTTERANCES.values()] * 3
    dialogues = [Dialogue("d", tuple(map(Turn, lines))) for lines in scripts]
    runner = BatchDialogueRunner(model, TODAY, generate_responses=True)
    for dialogue, results in runner.run(dialogues):
        send_lines = ChatDriver(Chat.open_simulated(model, TODAY))
        expected = [select_fields(send_lines(turn.user)) for turn in dialogue.turns]
        assert [select_fields(serialize_turn_result(result)) for result in results] == expected


def test_replay_check_passes_on_samples():
    process = run_cli("replay", SAMPLES_DIRECTORY, "--check", "--json")
    assert process.returncode == 0, process.stderr
    operations = set()
    for turn in parse_json_lines(process.stdout):
        operations.update(edit["op"] for edit in turn["edits"])
    assert operations == {"INS", "SUB", "DEL"}


def test_replay_check_fails_on_changed_label(tmp_path):
    sample = (SAMPLES_DIRECTORY / "dinner.json").read_text()
    (tmp_path / "changed.json").write_text(sample.replace('": "cheap"', '": "dear"'))
    process = run_cli("replay", tmp_path / "changed.json", "--check", "--errors")
    assert process.returncode == 1
    assert "wrong, new" in process.stdout


def test_chat_imports_no_training_library():
    command = [sys.executable, "-X", "importtime", "-m", "tod_cli", "chat", "--quiet"]
    process = subprocess.run(command, input="hello\n", capture_output=True, text=True, check=True)
    imported_modules = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "onnxruntime" in imported_modules
    assert imported_modules.isdisjoint({"torch", "transformers"})


@pytest.mark.parametrize(
    "file_name", ["weights.safetensors", "lev.onnx", "model.json", "domain/hotel.csv"]
)
def test_chat_reports_damaged_model_file_in_one_line(tmp_path, file_name):
    model_directory = shutil.copytree(resolve_model_path("default"), tmp_path / "model")
    damaged_path = model_directory / file_name
    damaged_path.write_bytes(damaged_path.read_bytes()[:20])
    process = run_cli("chat", "--model", model_directory, stdin="hello\n")
    assert process.returncode == 2
    assert process.stderr.count("\n") == 1
    assert damaged_path.name in process.stderr
