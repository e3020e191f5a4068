"""The `tod audit` command."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tod_cli.cli import options
from tod_cli.cli.log_options import add_log_options
from tod_cli.core.architectures import require_train_extra
from tod_cli.core.errors import TodError
from tod_cli.data.log_options import LogOptions

if TYPE_CHECKING:
    from tod_cli.annotation.audit import AuditFinding
    from tod_cli.core.dialogue import Dialogue


@add_log_options
def audit(
    file: options.CorpusArgument,
    model: options.ModelOption = "default",
    domain: options.DomainOption = None,
    split: options.SplitOption = None,
    max_finding_count: Annotated[
        int, typer.Option("--top", min=1, help="The number of turns to show; --json prints all.")
    ] = 20,
    fold_count: Annotated[
        int | None,
        typer.Option(
            "--folds",
            min=2,
            max=100,
            help="Cross-validate: audit each fold with a model trained on the other folds.",
        ),
    ] = None,
    minutes: Annotated[
        float, typer.Option(min=0.1, help="With --folds, the training time for each fold.")
    ] = 5,
    today: options.TodayOption = None,
    *,
    as_json: options.JsonOption = False,
    log_options: LogOptions,
) -> None:
    """Rank a corpus's turns by how likely their label is wrong.

    Example: tod audit labels.jsonl --top 50
    """
    from tod_cli.annotation.audit import audit_dialogues
    from tod_cli.data.splits import qualify_repeated_ids
    from tod_cli.evaluation.context import CorpusInventory, EvaluationContext
    from tod_cli.ui.console import print_message
    from tod_cli.ui.progress import show_counter

    if fold_count:
        require_train_extra()
    context = EvaluationContext(file, model, domain, today, log_options=log_options)
    inventory = CorpusInventory()
    dialogues = qualify_repeated_ids(list(context.read_dialogues(split, inventory=inventory)))
    model_directory, loaded_model = context.load_model(model)
    _check_labels(dialogues, file)
    context.check_slot_coverage(inventory, str(file))
    if fold_count:
        from tod_cli.training.cross_validation import audit_with_cross_validation

        findings = audit_with_cross_validation(
            dialogues, context, model_directory, fold_count, minutes, print_message
        )
        _print_findings(findings, max_finding_count, as_json=as_json)
        return
    with show_counter("Auditing dialogues") as on_progress:
        findings = audit_dialogues(dialogues, loaded_model, context.matcher, today, on_progress)
    _print_findings(findings, max_finding_count, as_json=as_json)
    for warning in context.collect_warnings(inventory):
        print_message(warning)
    if seen_count := model_directory.config.count_seen_dialogues(dialogues):
        print_message(
            f"The model was trained on {seen_count:,} of these {len(dialogues):,} dialogues, and "
            "may reproduce their label errors. --folds 3 audits each with a held-out model."
        )


def _check_labels(dialogues: Sequence[Dialogue], path: Path) -> None:
    """Refuse `dialogues`, read from `path`, if none of their labels can be audited."""
    from tod_cli.ui.console import print_message

    label_count = 0
    auditable_count = 0
    for dialogue in dialogues:
        label_count += sum(turn.state is not None for turn in dialogue.turns)
        auditable_count += len(list(dialogue.iter_labeled_transitions()))
    if not auditable_count:
        raise TodError(
            f"{path} has no labeled turn whose previous state is known. "
            "`tod annotate` creates labels."
        )
    if auditable_count < label_count:
        skipped_count = label_count - auditable_count
        print_message(f"{skipped_count:,} labels follow an unlabeled turn, and cannot be audited.")


def _print_findings(findings: Sequence[AuditFinding], max_count: int, *, as_json: bool) -> None:
    """Print the first `max_count` of `findings` that have issues, or all of them `as_json`."""
    from tod_cli.ui.console import Terminal, print_message
    from tod_cli.ui.reports.audit import show_findings

    if as_json:
        for finding in findings:
            print(json.dumps(finding.to_dict()))
        return
    findings_with_issues = [finding for finding in findings if finding.issues]
    if findings_with_issues:
        show_findings(Terminal(), findings_with_issues[:max_count])
    print_message(
        f"{len(findings_with_issues):,} of {len(findings):,} labeled turns have suspected errors."
    )
