"""The scheduling of background predictions."""

from contextlib import closing
from threading import Event

import pytest

from tests.support.fake_model import TODAY, ScriptedModel
from tod_cli.annotation.prefetch import PredictionPrefetcher
from tod_cli.annotation.session import AnnotationSession
from tod_cli.annotation.store import AnnotationStore

TIMEOUT_SECONDS = 10


class BlockingModel(ScriptedModel):
    """A model whose n-best predictions block until `nbest_released` is set."""

    def __init__(self, kb):
        super().__init__(kb)
        self.nbest_started = Event()
        self.nbest_released = Event()
        self.prediction_finished = Event()

    def predict_nbest(self, context, today, nbest_size, check_cancellation):
        while nbest_size and not self.nbest_released.wait(0.001):
            self.nbest_started.set()
            check_cancellation()
        self.prediction_finished.set()
        return super().predict_nbest(context, today, nbest_size)


@pytest.fixture
def model(kb):
    return BlockingModel(kb)


@pytest.fixture
def session(annotate_file, model, kb, output_path):
    dialogues = annotate_file("").dialogues
    with (
        AnnotationStore(output_path) as store,
        closing(PredictionPrefetcher(model, TODAY)) as prefetcher,
    ):
        yield AnnotationSession(dialogues, store, prefetcher, kb, "first")


def test_load_alternatives_keeps_displayed_proposal_first(model, session):
    alternatives_ready = Event()
    session.start_prefetch(alternatives_ready.set)
    [displayed_proposal] = session.proposals
    model.nbest_released.set()
    assert alternatives_ready.wait(TIMEOUT_SECONDS)
    session.load_alternatives()
    assert session.proposals[0] == displayed_proposal
    assert [proposal.source for proposal in session.proposals] == ["model", "model", "model", ""]


def test_start_prefetch_predicts_next_turn_before_alternatives(model, session):
    session.start_prefetch(lambda: None)
    assert model.nbest_started.wait(TIMEOUT_SECONDS)
    model.prediction_finished.clear()
    session.drop_edit(0)
    session.start_prefetch(lambda: None)
    assert model.prediction_finished.wait(TIMEOUT_SECONDS)
    assert not model.nbest_released.is_set()


def test_accept_cancels_obsolete_prefetch(model, session):
    session.start_prefetch(lambda: None)
    assert model.nbest_started.wait(TIMEOUT_SECONDS)
    session.drop_edit(0)
    session.accept()
    assert session.cursor.turn_index == 1
    assert not model.nbest_released.is_set()
