"""Every slot tracker is given the whole of a long utterance, within its input limit."""

import pytest

from tests.support.fake_model import TODAY
from tests.support.paths import GOLDEN_DIRECTORY
from tests.support.random_weights import restore_model_directory
from tod_cli.core.belief_state import State
from tod_cli.core.tracker_io import DialogueContext
from tod_cli.inference.loading import MAX_SLOT_TRACKER_TOKENS, open_model

pytestmark = pytest.mark.torch

MODELS_DIRECTORY = GOLDEN_DIRECTORY / "models"
UTTERANCE = "we came here last year. " * 25 + "spanish food in the north"


@pytest.mark.parametrize("arch", ["trippy", "trade", "dst-sc", "bert-pair", "slot-gated"])
def test_track_turns_gives_slot_tracker_every_window(arch, tmp_path, monkeypatch):
    model_directory = restore_model_directory(MODELS_DIRECTORY / f"format-4-{arch}", tmp_path / "m")
    model = open_model(str(model_directory))
    slot_tracker = model._tracker._tracker
    track_window = slot_tracker.track_turns
    windows = []

    def record_window(contexts, today):
        windows.extend(context.user_utterance for context in contexts)
        return track_window(contexts, today)

    monkeypatch.setattr(slot_tracker, "track_turns", record_window)
    model.track_turns([DialogueContext(State(), None, "", UTTERANCE)], TODAY)
    assert " ".join(windows) == UTTERANCE
    assert max(len(window.split()) for window in windows) <= MAX_SLOT_TRACKER_TOKENS
