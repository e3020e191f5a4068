"""Fine-tuning on corrections of one error: slang for a price range that the model has not seen."""

import itertools
import random
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from tests.benchmarks.commands import run_evaluation, train_model
from tests.benchmarks.reporting import Results
from tod_cli.api import Dialogue, State, Turn, write_dialogues

PRICE_RANGES_BY_SLANG = {
    "on a shoestring": "cheap",
    "no expense spared": "expensive",
    "middle of the road": "moderate",
}
TRAIN_TEMPLATES = (
    "I want {request}, {slang}",
    "{slang} please, {request}",
    "find me {request}. it's {slang}",
    "we need {request} and it has to be {slang}",
)
HELD_OUT_TEMPLATES = (
    "hello, could you look up {request}? think {slang}",
    "{request}... {slang} if you can",
    "this trip is {slang}, so {request}",
)
AREAS = ("north", "south", "east", "west", "centre")
FOODS = ("thai", "italian", "indian", "french", "chinese", "british")


def run_benchmark(
    multiwoz: Path,
    model: str = "default",
    correction_count: int = 30,
    held_out_count: int = 100,
    train_options: Annotated[str, typer.Option(help="Options of `tod train`.")] = "--minutes 5",
) -> Results:
    """Score `model` on unseen templates and `multiwoz`'s dev split, before and after fine-tuning.

    It trains on `correction_count` turns, and is scored on `held_out_count` others.
    """
    with tempfile.TemporaryDirectory() as temporary_directory:
        train_path = Path(temporary_directory, "corrections.jsonl")
        held_out_path = Path(temporary_directory, "held_out.jsonl")
        tuned_model = Path(temporary_directory, "model")
        write_dialogues(train_path, _generate_cases(TRAIN_TEMPLATES, correction_count, seed=1))
        write_dialogues(held_out_path, _generate_cases(HELD_OUT_TEMPLATES, held_out_count, seed=2))
        arguments = ["train", train_path, "--from", model, *shlex.split(train_options)]
        train_model(tuned_model, arguments)
        return {
            "before": _score_model(model, held_out_path, multiwoz),
            "after": _score_model(tuned_model, held_out_path, multiwoz),
        }


def _generate_cases(templates: Sequence[str], count: int, seed: int) -> Iterator[Dialogue]:
    rng = random.Random(seed)
    slang_terms = itertools.islice(itertools.cycle(PRICE_RANGES_BY_SLANG), count)
    for index, slang in enumerate(slang_terms):
        area = rng.choice(AREAS)
        food = rng.choice(FOODS)
        requests = [
            ("restaurant", f"{food} food", {"food": food}),
            ("restaurant", f"a restaurant in the {area}", {"area": area}),
            ("hotel", f"a guesthouse in the {area}", {"area": area, "type": "guesthouse"}),
        ]
        domain, request, constraints = rng.choice(requests)
        constraints["pricerange"] = PRICE_RANGES_BY_SLANG[slang]
        utterance = rng.choice(templates).format(request=request, slang=slang)
        turn = Turn(utterance, state=State.from_nested({domain: constraints}))
        yield Dialogue(f"{seed}-{index}", (turn,))


def _score_model(model: str | Path, held_out_path: Path, multiwoz: Path) -> Results:
    return {
        "held_out_jga": run_evaluation(held_out_path, model, "--no-replies")["jga"],
        "dev_jga": run_evaluation(multiwoz, model, "--split", "dev", "--no-replies")["jga"],
    }
