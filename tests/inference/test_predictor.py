"""`MinTLPredictor` with the default model: traces, n-best lists and the graph runs of a turn."""

from unittest import mock

import pytest

from tests.support.fake_model import TODAY
from tod_cli.core.belief_state import State
from tod_cli.core.tracker_io import DialogueContext
from tod_cli.inference.loading import open_model
from tod_cli.inference.protocols import ResponseDecoderInput, TurnEncoding

pytestmark = pytest.mark.shipped_model

UNGROUNDED_UTTERANCE = "a train to london on friday"  # the greedy copy overruns into a station
DECODER_INPUT = ResponseDecoderInput(0, ["hello"], ())


@pytest.fixture(scope="module")
def model():
    return open_model("default")


@pytest.fixture
def backend(model):
    """The model's backend, with a spy on `run`."""
    backend = model._decoder.backend
    with mock.patch.object(backend, "run", wraps=backend.run):
        yield backend


def create_context(utterance):
    return DialogueContext(State(), None, "", utterance)


def count_runs(backend, graph_name):
    return [call.args[0] for call in backend.run.call_args_list].count(graph_name)


def test_track_turns_traces_input_and_raw_lev(model):
    [prediction] = model.track_turns([create_context("A taxi leaving at 7pm")], TODAY)
    assert prediction.trace.model_inputs == ["<USER> a taxi leaving at 7pm <END>"]
    assert prediction.trace.raw_lev == "[taxi] leave 7pm"
    assert prediction.trace.postprocessor_names == ["normalize_values"]
    assert prediction.edits[0].new == "19:00"


def test_predict_turns_keeps_raw_lev_of_replaced_hypothesis(model):
    [prediction], _ = model.predict_turns([create_context(UNGROUNDED_UTTERANCE)], TODAY)
    assert State().apply(prediction.edits)["train", "destination"] == "london"
    assert prediction.trace.raw_lev != prediction.trace.format_edits(prediction.edits)
    assert prediction.trace.postprocessor_names[-1] in ("rerank_ungrounded", "decode_copy_only")
    assert prediction.act is not None


def test_predict_turns_decodes_greedily_once(model):
    decoder = model._decoder
    with mock.patch.object(
        decoder, "_decode_speculatively", wraps=decoder._decode_speculatively
    ) as decode_greedily:
        model.predict_turns([create_context(UNGROUNDED_UTTERANCE)], TODAY)
    assert decode_greedily.call_count == 1


def test_generate_templates_reuses_encoder_output(model, backend):
    _, encodings = model.predict_turns([create_context("hello")], TODAY)
    model.generate_templates(encodings, [DECODER_INPUT])
    assert count_runs(backend, "encoder") == 1


def test_generate_templates_encodes_turn_of_another_model(model):
    context = create_context("hello")
    _, [own_encoding] = model.predict_turns([context], TODAY)
    encodings = [own_encoding, TurnEncoding(context, cache="of another model")]
    expected, actual = model.generate_templates(encodings, [DECODER_INPUT] * 2)
    assert actual == expected


def test_speculative_decoding_saves_passes_and_changes_no_prediction(model, backend, monkeypatch):
    utterances = [
        "a cheap italian restaurant in the centre",
        "I need a guesthouse in the north with parking",
        "a train from cambridge to ely on friday after 18:30",
        "I need a taxi from the misty risotto to the crooked forno",
    ]

    def predict_and_count_passes():
        backend.run.reset_mock()
        predictions = [model.predict_turns([create_context(text)], TODAY)[0] for text in utterances]
        return predictions, count_runs(backend, "lev")

    speculative_predictions, speculative_pass_count = predict_and_count_passes()
    monkeypatch.setattr(backend, "supports_speculative_decoding", False)
    non_speculative_predictions, non_speculative_pass_count = predict_and_count_passes()
    assert speculative_predictions == non_speculative_predictions
    assert speculative_pass_count < non_speculative_pass_count / 2


@pytest.mark.parametrize("utterance", ["somewhere cheap, maybe north", UNGROUNDED_UTTERANCE])
def test_predict_nbest_starts_with_turn_prediction(model, utterance):
    context = create_context(utterance)
    (best, _), *_ = model.predict_nbest(context, TODAY, nbest_size=8)
    [prediction], _ = model.predict_turns([context], TODAY)
    assert best.edits == prediction.edits


def test_predict_nbest_probabilities_sum_to_at_most_one(model):
    nbest = model.predict_nbest(create_context("somewhere cheap, maybe north"), TODAY, nbest_size=8)
    probabilities = [probability for _, probability in nbest]
    assert len(probabilities) > 1
    assert min(probabilities) > 0
    assert sum(probabilities) <= 1.001
