"""Tracking of utterances that are longer than the encoder's input."""

import shutil
from pathlib import Path

import pytest

from tests.support.fake_model import TODAY
from tod_cli.core.belief_state import State
from tod_cli.core.dialogue_act import TurnPrediction
from tod_cli.core.errors import TodError
from tod_cli.core.semantic_frame import SemanticFrame
from tod_cli.core.tracker_io import DialogueContext
from tod_cli.inference.loading import open_model
from tod_cli.inference.model_directory import resolve_model_path
from tod_cli.inference.windows import WINDOW_TOKEN_COUNT, UtteranceWindows

NARRATIVE = "My cousin told me about you at her wedding last spring, and I kept your card. " * 14
REQUEST = "I need a cheap hotel in the north. "
EXPECTED_STATE = {"hotel": {"pricerange": "cheap", "area": "north"}}


@pytest.fixture(scope="module")
def model():
    return open_model("default")


@pytest.fixture
def word_windows(kb):
    return UtteranceWindows(lambda text: len(text.split()), 100, kb)


def create_context(utterance):
    return DialogueContext(State(), None, "", utterance)


def get_state(prediction):
    return State().apply(prediction.edits).nested()


@pytest.mark.shipped_model
@pytest.mark.parametrize(
    "utterance",
    [
        NARRATIVE + REQUEST,
        REQUEST + NARRATIVE,
        f"I need an expensive hotel in the north. {NARRATIVE} Actually, make it cheap.",
    ],
    ids=["end", "start", "corrected"],
)
def test_track_turns_reads_whole_utterance(model, utterance):
    assert get_state(model.track_turns([create_context(utterance)], TODAY)[0]) == EXPECTED_STATE


@pytest.mark.shipped_model
def test_track_turns_traces_every_window(model):
    context = create_context(REQUEST + NARRATIVE)
    [prediction] = model.track_turns([context], TODAY)
    assert prediction.trace.context == context
    assert len(prediction.trace.model_inputs) > 1
    assert "pricerange cheap" in prediction.trace.raw_lev


@pytest.mark.shipped_model
def test_predict_nbest_reads_whole_utterance(model):
    best, *alternatives = model.predict_nbest(create_context(NARRATIVE + REQUEST), TODAY, 2)
    assert get_state(best[0]) == EXPECTED_STATE
    assert 0 < len(alternatives) <= 2


def test_split_utterance_keeps_ordinary_turn_whole(word_windows):
    assert word_windows.split_utterance(REQUEST) == [slice(0, len(REQUEST))]


def test_split_utterance_ends_windows_at_sentences(word_windows):
    texts = [NARRATIVE[window] for window in word_windows.split_utterance(NARRATIVE)]
    assert "".join(texts) == NARRATIVE
    assert all(text.endswith(". ") for text in texts)


def test_split_utterance_refuses_over_limit(word_windows):
    with pytest.raises(TodError, match="limit is 100,000"):
        word_windows.split_utterance("a" * 100_001)


def test_predict_turns_tags_every_word_without_punctuation(word_windows):
    def tag_words(contexts):
        tags = tuple(f"B-{word}" for word in contexts[0].user_utterance.split())
        assert len(tags) <= WINDOW_TOKEN_COUNT
        return [(TurnPrediction(None, frame=SemanticFrame("inform", tags)), None)]

    words = [f"w{index}" for index in range(300)]
    [(prediction, _)] = word_windows.predict_turns(
        tag_words, [create_context(" ".join(words))], TODAY
    )
    assert prediction.frame.tags == tuple(f"B-{word}" for word in words)


@pytest.mark.shipped_model
def test_open_model_follows_symlinks(tmp_path):
    def create_symlink(source, target):
        Path(target).symlink_to(source)

    shutil.copytree(
        resolve_model_path("default").resolve(), tmp_path / "model", copy_function=create_symlink
    )
    [prediction] = open_model(str(tmp_path / "model")).track_turns([create_context(REQUEST)], TODAY)
    assert get_state(prediction) == EXPECTED_STATE
