"""N-best decoding: branch from the greedy hypothesis at its least certain tokens."""

from collections.abc import Iterator
from dataclasses import dataclass
from heapq import nlargest
from math import prod

from tod_cli.inference.mintl.decoding import DecodingStep, Grammar
from tod_cli.inference.mintl.grammar import DecodedLev
from tod_cli.inference.mintl.tokenizer import SpecialToken
from tod_cli.inference.protocols import CancellationCheck, ignore_cancellation

ALTERNATIVE_TOKEN_COUNT = 4  # considered at each step, besides the best token
MIN_PREFIX_PROBABILITY = 1e-4  # a less probable prefix is not decoded

type Steps = tuple[DecodingStep, ...]


@dataclass(frozen=True, slots=True)
class Hypothesis:
    """A decoded Lev, with its `steps` up to the dialogue act and the tokens allowed at each."""

    lev: DecodedLev
    steps: Steps
    allowed_token_ids: list[tuple[int, ...]]

    @property
    def probability(self) -> float:
        """The probability of the Lev, without the dialogue act."""
        return _compute_probability(self.steps)

    def find_alternative_prefixes(self, count: int) -> list[Steps]:
        """Return the `count` most probable prefixes that end in a token that was not chosen."""
        prefixes = []
        for index, step in enumerate(self.steps):
            for alternative in _find_alternative_steps(step, self.allowed_token_ids[index]):
                prefixes.append((*self.steps[:index], alternative))
        return [
            prefix
            for prefix in nlargest(count, prefixes, _compute_probability)
            if _compute_probability(prefix) > MIN_PREFIX_PROBABILITY
        ]


def record_hypothesis(
    grammar: Grammar[DecodedLev],
    prefix: Steps = (),
    check_cancellation: CancellationCheck = ignore_cancellation,
) -> Grammar[Hypothesis]:
    """Wrap `grammar` to record its steps, to force `prefix`, and to call `check_cancellation`."""
    steps: list[DecodingStep] = []
    allowed_token_ids = [next(grammar)]
    while True:
        check_cancellation()
        if len(steps) < len(prefix):
            step = prefix[len(steps)]
            yield (step.token_id,)
        else:
            step = yield allowed_token_ids[-1]
        steps.append(step)
        try:
            allowed_token_ids.append(grammar.send(step))
        except StopIteration as stop:
            lev_length = [step.token_id for step in steps].index(SpecialToken.ACT) + 1
            return Hypothesis(stop.value, tuple(steps[:lev_length]), allowed_token_ids)


def _find_alternative_steps(
    step: DecodingStep, allowed_ids: tuple[int, ...]
) -> Iterator[DecodingStep]:
    relative_probabilities = step.relative_probabilities
    if relative_probabilities is None or step.probability >= 1 - MIN_PREFIX_PROBABILITY:
        return
    for index in relative_probabilities.argsort()[::-1][: ALTERNATIVE_TOKEN_COUNT + 1]:
        if allowed_ids[index] != step.token_id:
            probability = step.probability * float(relative_probabilities[index])
            yield DecodingStep(allowed_ids[index], probability)


def _compute_probability(steps: Steps) -> float:
    return prod(step.probability for step in steps)
