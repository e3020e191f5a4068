"""An ablation of each post-processor, on turns that start from the gold previous state."""

import itertools
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from tests.benchmarks.accuracy import sgd_layout
from tests.benchmarks.accuracy.free_text import DEFAULT_CASES_PATH, CasesOption, read_cases
from tests.benchmarks.accuracy.sgd import TODAY_OPTION, create_service_domain
from tests.benchmarks.reporting import Results, log_progress
from tod_cli.api import Dialogue, State, Turn
from tod_cli.core.tracker_io import PredictionTrace
from tod_cli.dialogue.batch_runner import BatchDialogueRunner
from tod_cli.evaluation.context import EvaluationContext
from tod_cli.evaluation.value_matching import ValueMatcher
from tod_cli.inference.loading import load_model
from tod_cli.inference.model_directory import DOMAIN_DIRECTORY, ModelDirectory
from tod_cli.inference.postprocessing import POSTPROCESSORS, Postprocessor
from tod_cli.inference.protocols import StateTracker
from tod_cli.kb.knowledge_base import KnowledgeBase

TODAY = date.fromisoformat(TODAY_OPTION[1])

# Off-task text. With a request before or after it, the utterance needs several windows.
NARRATIVES = (
    "We moved house last spring and have hardly had a free weekend since then. The boxes are "
    "still in the garage, and the dog sleeps on the largest one. My brother keeps promising to "
    "help, but his work takes him abroad for weeks at a time. When he is home he talks about "
    "nothing except his new bicycle. Our neighbours have been very patient about the noise. "
    "They even lent us a ladder, which I really must remember to give back. The roof leaked all "
    "winter and the builder never returned my calls. Anyway, that is why I am so late with this.",
    "I should explain that I am writing for my aunt, who does not trust computers. She taught "
    "history for thirty years and still corrects my spelling. Last time she went away she lost "
    "her umbrella twice in one afternoon. She says that everything was better when you could "
    "talk to a person. Her garden won a prize once, and she has never let anyone forget it. "
    "My cousin was meant to do this, but he has just had twins and is not sleeping much. So it "
    "has fallen to me, as most things in this family do. I hope that I have understood her.",
)


class LabeledTurn(NamedTuple):
    """The trace of a turn with every post-processor, and the turn's gold state."""

    trace: PredictionTrace
    gold_state: State


@dataclass(frozen=True, slots=True)
class Ablation:
    """The ablation of the model in `directory`, on the domains of `kb`."""

    directory: ModelDirectory
    kb: KnowledgeBase
    matcher: ValueMatcher

    def score_dialogues(self, dialogues: Iterable[Dialogue]) -> Results:
        """Track `dialogues`, then remove each post-processor on the turns that it changed."""
        model = load_model(self.directory, self.kb, batch_mode=True)
        runner = BatchDialogueRunner(model, TODAY, use_gold_state=True)
        turns = []
        for dialogue, results in runner.run(dialogues):
            for turn, result in zip(dialogue.turns, results, strict=True):
                if turn.state is not None:
                    turns.append(LabeledTurn(result.prediction.trace, turn.state))
        scores = {step.name: self._ablate(step, model, turns) for step in POSTPROCESSORS}
        return {"turn_count": len(turns), "postprocessors": scores}

    def _ablate(
        self, step: Postprocessor, full_model: StateTracker, turns: Sequence[LabeledTurn]
    ) -> Counter[str]:
        changed_turns = [turn for turn in turns if step.name in turn.trace.postprocessor_names]
        counts = Counter(
            changed_turns=len(changed_turns), fixed_turns=0, broken_turns=0, net_fixed_slots=0
        )
        if not changed_turns:
            return counts
        other_steps = [other for other in POSTPROCESSORS if other != step]
        ablated_model = load_model(
            self.directory, self.kb, batch_mode=True, postprocessors=other_steps
        )
        for errors_with, errors_without in zip(
            self._count_slot_errors(full_model, changed_turns),
            self._count_slot_errors(ablated_model, changed_turns),
            strict=True,
        ):
            counts["fixed_turns"] += errors_with == 0 < errors_without
            counts["broken_turns"] += errors_without == 0 < errors_with
            counts["net_fixed_slots"] += errors_without - errors_with
        return counts

    def _count_slot_errors(
        self, tracker: StateTracker, turns: Sequence[LabeledTurn]
    ) -> Iterator[int]:
        for trace, gold_state in turns:
            [prediction] = tracker.track_turns([trace.context], trace.today)
            state = trace.context.state.apply(prediction.edits)
            yield len(self.matcher.find_mismatched_slots(state, gold_state))


def run_benchmark(
    corpus: Path,
    model: str = "default",
    dialogue_count: int = 200,
    cases: CasesOption = DEFAULT_CASES_PATH,
    sgd_dev: Annotated[Path | None, typer.Option(help="As for zero_shot.")] = None,
    service: Annotated[list[str] | None, typer.Option(help="Of --sgd-dev; default all.")] = None,
) -> Results:
    """Count the turns that each post-processor of `model` changes, fixes and breaks.

    The data sets are the first `dialogue_count` dev dialogues of CORPUS, the free-text `cases`,
    their first turns inside long narratives, and each `service` of `sgd_dev`. Only the turns whose
    trace names a post-processor are tracked again without it, so its effect on the alternatives
    that re-ranking compares is not counted.
    """
    directory = ModelDirectory.open(model)
    context = EvaluationContext(corpus, model)
    split = "dev" if len(context.corpus.splits) > 1 else None
    dialogues = itertools.islice(context.read_dialogues(split), dialogue_count)
    results = {
        "corpus": Ablation(directory, context.kb, context.matcher).score_dialogues(dialogues)
    }
    log_progress(f"corpus: {results['corpus']}")
    own_kb = KnowledgeBase.open(directory.path / DOMAIN_DIRECTORY)
    ablation = Ablation(directory, own_kb, context.matcher)
    conversations = read_cases(cases, own_kb.schema)
    results["free_text"] = ablation.score_dialogues(conversations)
    results["long_utterances"] = ablation.score_dialogues(_embed_in_narratives(conversations))
    if sgd_dev:
        results |= _score_services(model, sgd_dev, service)
    return results


def _embed_in_narratives(conversations: Sequence[Dialogue]) -> Iterator[Dialogue]:
    """Yield the first turn of each of `conversations`, before or after a narrative."""
    layouts = itertools.product(("{request}. {narrative}", "{narrative} {request}"), NARRATIVES)
    for dialogue, (layout, narrative) in zip(conversations, itertools.cycle(layouts)):
        turn = dialogue.turns[0]
        utterance = layout.format(request=turn.user, narrative=narrative)
        yield Dialogue(dialogue.id, (Turn(utterance, state=turn.state),))


def _score_services(model: str, sgd_dev: Path, service_names: Sequence[str] | None) -> Results:
    results = {}
    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = Path(temporary_directory)
        root = sgd_layout.prepare_services(sgd_dev, work_directory)
        for schema_path in sorted(root.glob(f"*/{sgd_layout.SERVICE_SCHEMA_FILE}")):
            name = schema_path.parent.name
            if service_names and name not in service_names:
                continue
            domain_directory = work_directory / "domains" / name
            table_path = schema_path.with_name(sgd_layout.TABLE_FILE)
            create_service_domain(domain_directory, schema_path, table_path)
            dialogue_path = schema_path.with_name(sgd_layout.SERVICE_DIALOGUE_FILE)
            context = EvaluationContext(dialogue_path, model, domain_directory)
            ablation = Ablation(ModelDirectory.open(model), context.kb, context.matcher)
            results[name] = ablation.score_dialogues(context.read_dialogues(None))
            log_progress(f"{name}: {results[name]}")
    return results
