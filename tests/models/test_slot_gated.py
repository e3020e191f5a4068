import pytest

from tests.support.cli import parse_json_lines, run_cli
from tests.support.toy_corpus import (
    build_training_config,
    evaluate_model,
    train_to_directory,
    train_toy_model,
)
from tod_cli.core.errors import TodError
from tod_cli.core.semantic_frame import SemanticFrame
from tod_cli.inference.model_directory import ModelDirectory
from tod_cli.models.slot_gated import SlotGated

pytestmark = pytest.mark.torch


def write_bio_corpus(
    directory, words="fly to new york\n", tags="O O B-to.city I-to.city\n", label="flight\n"
):
    directory.mkdir(parents=True)
    for name, text in (("seq.in", words), ("seq.out", tags), ("label", label)):
        (directory / name).write_text(text)
    return directory


def test_chat_reports_intent_and_tags_with_a_response(toy_corpus):
    process = run_cli(
        "chat",
        "--model",
        train_toy_model(toy_corpus, "slot-gated"),
        "--json",
        stdin="Spanish food, please!\n",
    )
    [turn] = parse_json_lines(process.stdout)
    assert turn["intent"] == "inform"
    assert turn["tags"] == ["B-restaurant/food", "O", "O"]
    assert turn["state"] == {"restaurant": {"food": "spanish"}}
    assert turn["reply"]


@pytest.mark.parametrize(("variant", "is_gated"), [("full-attention", True), ("no-gate", False)])
def test_intent_affects_tags_only_through_the_gate(toy_corpus, variant, is_gated):
    directory = ModelDirectory.open(str(train_toy_model(toy_corpus, "slot-gated")))
    directory.config.architecture_config["variant"] = variant
    module = SlotGated.from_directory(directory)
    module.compute_logits([[3, 4, 5]])[0].sum().backward()
    assert (module.intent_attention.w.weight.grad is not None) == is_gated


def test_bio_corpus_is_trained_on_and_scored_by_tags(tmp_path):
    for split in ("train", "valid", "test"):
        write_bio_corpus(tmp_path / "atis" / split)
    training_config = build_training_config(tmp_path / "atis", "slot-gated", epochs=40)
    scores = evaluate_model(
        tmp_path / "atis", train_to_directory(training_config, tmp_path / "model")
    )
    assert [scores[name] for name in ("intent_accuracy", "tag_f1", "frame_accuracy")] == [100] * 3
    assert [*scores["by_slot"]] == ["request to_city"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"tags": "O O B-city\n"}, "seq.out, line 1 has 3 tags for the 4 words"),
        ({"tags": "O O city city\n"}, '"city" is no tag'),
        ({"label": "a\nb\n"}, "label has 2 lines"),
    ],
)
def test_training_rejects_mismatched_bio_files(tmp_path, overrides, message):
    training_config = build_training_config(
        write_bio_corpus(tmp_path / "data", **overrides), "slot-gated"
    )
    with pytest.raises(TodError, match=message):
        train_to_directory(training_config, tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_frame_chunks_follow_conll():
    frame = SemanticFrame("x", ("I-a", "I-a", "B-a", "I-b", "O", "I-b"))
    assert frame.extract_chunks() == [("a", 0, 2), ("a", 2, 3), ("b", 3, 4), ("b", 5, 6)]
