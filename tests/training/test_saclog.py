import os
import random
import signal
import time
from dataclasses import replace

import pytest
import torch

from tests.support.tiny_backbones import save_backbone
from tests.support.toy_corpus import (
    build_toy_dataset,
    build_training_config,
    evaluate_model,
    train_to_directory,
)
from tod_cli.core.belief_state import Edit, State
from tod_cli.core.dialogue_act import TurnPrediction
from tod_cli.core.tracker_io import DialogueContext, TrainingExample
from tod_cli.data.preprocessing.gazetteer import Gazetteer
from tod_cli.training.checkpoint import TrainerState
from tod_cli.training.data.batching import BatchSampler
from tod_cli.training.model_initialization import initialize_model, resolve_config
from tod_cli.training.saclog.curriculum import CurriculumSampler
from tod_cli.training.saclog.difficulty import compute_rule_scores
from tod_cli.training.saclog.preview import Preview
from tod_cli.training.saclog.review import DialogueRecombiner, substitute_slot
from tod_cli.training.train import resume_training, train_model
from tod_cli.training.trainer import Trainer, TrainerCallbacks

pytestmark = pytest.mark.torch

SACLOG_MODULES = ("preview", "curriculum", "review")


def build_untrained_model(toy_corpus, arch, **overrides):
    config = resolve_config(build_training_config(toy_corpus, arch, **overrides), None)
    kb, dataset = build_toy_dataset(toy_corpus, config)
    module, config = initialize_model(config, None, kb, dataset)
    return module, BatchSampler(dataset.examples, module, config), kb


@pytest.mark.parametrize("arch", ["trippy", "trade", "mintl"])
def test_preview_reduces_its_losses_through_the_encoder(toy_corpus, tmp_path, arch):
    overrides = {"backbone": str(save_backbone(tmp_path))} if arch == "mintl" else {}
    module, sampler, kb = build_untrained_model(toy_corpus, arch, **overrides)
    preview = Preview(module, kb.schema.get_state_keys())
    initial_states = module.encode([[20, 21]])
    batch = [preview.featurize(*pair, random.Random(0)) for pair in sampler.examples[:12]]
    assert batch[0].operations == [1, 1, 0]
    assert {slot for slot, _ in batch[0].spans} == {0, 1}
    trainer = Trainer(preview)
    first_losses, *_, last_losses = (trainer.run_training_step(batch, 3e-3) for _ in range(15))
    assert all(last_losses[name] < first_losses[name] for name in ("span", "operation", "language"))
    assert not torch.allclose(initial_states, module.encode([[20, 21]]))


def test_curriculum_adds_levels_from_easy_to_hard(toy_corpus):
    module, base_sampler, _ = build_untrained_model(toy_corpus, "slot-gated")
    difficulty = [sum(compute_rule_scores(pair)) for pair in base_sampler.examples]
    curriculum = CurriculumSampler(base_sampler, module, difficulty, use_review=False)
    max_difficulties = []
    for step, progress_fraction in ((0, 0), (4, 0.25), (8, 0.5)):
        curriculum.get_batch(TrainerState(step), progress_fraction)
        sampled_pairs = curriculum.draw_examples(range(200), random.Random(0))
        max_difficulties.append(max(sum(compute_rule_scores(pair)) for pair in sampled_pairs))
    assert max_difficulties[0] < max_difficulties[1] < max_difficulties[2] == max(difficulty)


def test_curriculum_varies_examples_in_a_short_run(toy_corpus):
    module, base_sampler, _ = build_untrained_model(toy_corpus, "slot-gated")
    large_sampler = BatchSampler(base_sampler.examples * 40, module, base_sampler.config)
    curriculum = CurriculumSampler(
        large_sampler,
        module,
        [index % 97 for index in range(large_sampler.epoch_size)],
        use_review=False,
    )
    step_count = large_sampler.epoch_size // large_sampler.batch_size // 2
    sampled_indices = []
    for step in range(step_count):
        curriculum.get_batch(
            TrainerState(step - step % large_sampler.bucket_batch_count), step / step_count / 2
        )
        sampled_indices += map(
            curriculum.get_example_index,
            range(step * large_sampler.batch_size, (step + 1) * large_sampler.batch_size),
        )
    assert len(set(sampled_indices)) > 0.55 * len(sampled_indices)


def test_review_augments_only_mispredicted_examples(toy_corpus):
    module, base_sampler, _ = build_untrained_model(toy_corpus, "slot-gated")
    module.tag.bias.data[0] = 100  # every word is tagged O, so every edit is missed
    curriculum = CurriculumSampler(base_sampler, module, None, use_review=True)
    state = TrainerState(step=40)
    curriculum.get_batch(state, 0.1)
    assert state.review_indices
    assert all(base_sampler.examples[index][0].target.edits for index in state.review_indices)
    sampled_pairs = curriculum.draw_examples(range(200), random.Random(0))
    original_ids = {id(example) for example, _ in base_sampler.examples}
    augmented_ids = {id(example) for example, _ in sampled_pairs} - original_ids
    assert 20 < len(augmented_ids) < 60


def test_slot_substitution_changes_text_and_label(kb):
    edit = Edit("restaurant", "area", None, "dontcare")
    example = TrainingExample(
        DialogueContext(State(), None, "Which area?", "any area"), TurnPrediction(None, (edit,))
    )
    augmented_example = substitute_slot(example, Gazetteer(kb), random.Random(0))
    slot = kb.schema.domains["restaurant"].slots[augmented_example.target.edits[0].slot]
    assert slot.name != "area"
    assert augmented_example.gold_state == {("restaurant", slot.name): "dontcare"}
    assert augmented_example.context.system_response == f"Which {slot.label}?"
    assert augmented_example.context.user_utterance == f"any {slot.label}"


def test_recombination_replaces_the_history():
    def create_example(food, area):
        context = DialogueContext(State({("r", "food"): food}), None, "", area, (("", food),))
        return TrainingExample(context, TurnPrediction(None, (Edit("r", "area", None, area),)))

    recombiner = DialogueRecombiner([create_example("thai", "south")])
    example = create_example("greek", "north")
    assert recombiner.recombine(example, random.Random(0)) == create_example("thai", "north")
    implicit_example = replace(example, context=replace(example.context, user_utterance="the same"))
    assert recombiner.recombine(implicit_example, random.Random(0)) == implicit_example


def test_saclog_learns_and_resumes_to_identical_weights(toy_corpus, tmp_path):
    config = build_training_config(
        toy_corpus, "slot-gated", saclog_modules=SACLOG_MODULES, epochs=35
    )
    step_metrics = []

    def send_interrupt(metrics):
        step_metrics.append(metrics)
        if len(step_metrics) in (5, 20, 150):  # in the preview, in a fold, and under review
            os.kill(os.getpid(), signal.SIGINT)

    uninterrupted_model = train_to_directory(config, tmp_path / "a")
    resumed_model = tmp_path / "b"
    callbacks = TrainerCallbacks(on_step=send_interrupt)
    with pytest.raises(KeyboardInterrupt):
        train_model(config, resumed_model, callbacks, time.monotonic())
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            resume_training(resumed_model, callbacks, time.monotonic())
    resume_training(resumed_model, callbacks, time.monotonic())
    expected_weights = (uninterrupted_model / "weights.safetensors").read_bytes()
    assert (resumed_model / "weights.safetensors").read_bytes() == expected_weights
    assert evaluate_model(toy_corpus / "explicit_values.json", uninterrupted_model)["jga"] >= 95
