"""The task completion rate of a scripted user, and the false statements that it is told."""

import random
from collections import Counter
from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from tests.benchmarks.accuracy.scripted_user import ScriptedUser
from tests.benchmarks.reporting import Results, compute_percent
from tod_cli.inference.mintl.predictor import MinTLPredictor
from tod_cli.inference.model_directory import DOMAIN_DIRECTORY, ModelDirectory
from tod_cli.kb.knowledge_base import KnowledgeBase

SYLLABLES = "oz ul yr eb ip av om ux ek af".split()


def run_benchmark(
    model: str = "default",
    domain: Path | None = None,
    task_count: Annotated[int, typer.Option(min=1)] = 200,
    today: str = "2027-03-01",
    seed: int = 0,
    transcript_count: Annotated[int, typer.Option(help="Failed tasks to include in full.")] = 0,
) -> Results:
    """Run `task_count` tasks against `model`: find an entity, ask about it, and book it.

    Without `domain`, the entities are those of the model's own domain under random names.
    """
    rng = random.Random(seed)
    model_directory = ModelDirectory.open(model)
    kb = KnowledgeBase.open(domain or model_directory.path / DOMAIN_DIRECTORY)
    if domain is None:
        kb = _replace_entity_names(kb, rng)
    loaded_model = MinTLPredictor.load(model_directory, kb)
    bookable_domains = [
        candidate
        for candidate in kb.schema.domains.values()
        if candidate.booking and kb.get_searchable_table(candidate.name)
    ]
    users = [
        ScriptedUser(loaded_model, rng.choice(bookable_domains), rng, date.fromisoformat(today))
        for _ in range(task_count)
    ]
    failure_counts: Counter[str] = Counter()
    failed_tasks = []
    for user in users:
        failure = user.run_task()
        if failure:
            failure_counts[failure] += 1
            failed_tasks.append({"failure": failure, "transcript": user.transcript})
    return {
        "success_rate": compute_percent(task_count - len(failed_tasks), task_count),
        "false_statement_count": sum(user.false_statement_count for user in users),
        "failure_counts": failure_counts,
        "failed_tasks": failed_tasks[:transcript_count],
    }


def _replace_entity_names(kb: KnowledgeBase, rng: random.Random) -> KnowledgeBase:
    tables = {}
    for domain_name, table in kb.tables.items():
        rows = [dict(row) for row in table.rows]
        for row in rows:
            if "name" in row:
                row["name"] = f"{_generate_word(rng)} {_generate_word(rng)}"
        tables[domain_name] = rows
    return KnowledgeBase.from_rows(kb.schema_text, tables)


def _generate_word(rng: random.Random) -> str:
    return "".join(rng.sample(SYLLABLES, 3)).title()
