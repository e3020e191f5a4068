"""A small corpus that every architecture can learn, and the hyperparameters of each."""

import itertools
import time
from functools import cache

from tests.support.cli import write_json_lines
from tests.support.fake_model import TODAY
from tests.support.tiny_backbones import save_bert
from tod_cli.api import evaluate
from tod_cli.core.architectures import import_model_class
from tod_cli.core.belief_state import State
from tod_cli.core.tracker_io import DialogueContext
from tod_cli.inference.loading import open_model
from tod_cli.inference.model_directory import ModelDirectory
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.training.config import TrainingConfig
from tod_cli.training.data.dataset import build_dataset
from tod_cli.training.train import train_model
from tod_cli.training.trainer import TrainerCallbacks

FOODS = ("italian", "spanish", "chinese")
AREAS = ("north", "south", "centre")
SCHEMA = f"""
[domains.restaurant.slots]
food = {{type = "category", values = {list(FOODS)}}}
area = {{type = "category", values = {list(AREAS)}}}
phone = {{role = "tell"}}
[domains.hotel.slots]
area = {{type = "category", values = {list(AREAS)}}}
"""
HYPERPARAMETERS = {
    "trippy": {"epochs": 30, "learning_rate": 2e-3},
    "trade": {"epochs": 15},
    "dst-sc": {"epochs": 20},
    "bert-pair": {"epochs": 80, "learning_rate": 1e-3},
    "slot-gated": {"epochs": 25},
}


def generate_dialogues():
    """Yield dialogues whose area the user states, the system offers, or another slot holds."""
    for food, area in itertools.product(FOODS, AREAS):
        constraints = {"restaurant": {"food": food, "area": area}}
        yield {
            "turns": [
                {"user": f"{food} food in the {area}", "state": constraints, "system": "in the"},
                {"user": "phone please", "state": constraints, "requests": ["phone"]},
            ]
        }
        yield {
            "turns": [
                {
                    "user": f"{food} food",
                    "state": {"restaurant": {"food": food}},
                    "system": f"in the {area}?",
                },
                {"user": "please", "state": constraints, "system": "search?"},
                {
                    "user": "hotel in the same area",
                    "state": constraints | {"hotel": {"area": area}},
                },
            ]
        }


def create_toy_corpus(directory):
    (directory / "domain").mkdir()
    (directory / "domain" / "schema.toml").write_text(SCHEMA)
    for split in ("train", "dev"):
        write_json_lines(directory / f"{split}.jsonl", generate_dialogues())
    write_json_lines(directory / "explicit_values.json", [*generate_dialogues()][::2])
    save_bert(directory / ".bert")
    return directory


def build_training_config(toy_corpus, arch, **overrides):
    backbone = str(toy_corpus / ".bert") if arch in ("trippy", "bert-pair") else None
    defaults = {
        "backbone": backbone,
        "batch_size": 8,
        "use_synthetic_data": False,
        **HYPERPARAMETERS.get(arch, {}),
    }
    domain = str(toy_corpus / "domain") if (toy_corpus / "domain").exists() else None
    return TrainingConfig(
        data=(str(toy_corpus),), arch=arch, domain=domain, today=TODAY, **defaults | overrides
    )


def train_to_directory(training_config, output_directory):
    train_model(training_config, output_directory, TrainerCallbacks(), time.monotonic())
    return output_directory


def evaluate_model(data_path, model_directory):
    return evaluate(
        data_path, model_directory, domain=model_directory / "domain", replies=False
    ).record()


def build_toy_dataset(toy_corpus, training_config):
    kb = KnowledgeBase.open(toy_corpus / "domain")
    return kb, build_dataset(training_config, kb)


@cache
def train_toy_model(toy_corpus, arch):
    """Train each architecture once for all test files."""
    return train_to_directory(
        build_training_config(toy_corpus, arch), toy_corpus.with_name(f"{toy_corpus.name}-{arch}")
    )


def load_toy_model(toy_corpus, arch):
    return import_model_class(arch).from_directory(
        ModelDirectory.open(str(train_toy_model(toy_corpus, arch)))
    )


def predict_edits(model_directory, state, response, utterance, history=(), *, corrected=False):
    context = DialogueContext(
        State.from_nested(state), None, response, utterance, history, corrected
    )
    return open_model(str(model_directory)).track_turns([context], TODAY)[0].edits
