"""The `tod replay` command."""

import json
from typing import Annotated

import typer

from tod_cli.cli import options
from tod_cli.cli.log_options import add_log_options
from tod_cli.core.errors import TodError
from tod_cli.data.log_options import LogOptions


@add_log_options
def replay(
    file: options.CorpusArgument,
    *,
    dialogue_ids: Annotated[
        list[str] | None,
        typer.Option("--id", metavar="ID", help="Replay only this dialogue; repeatable."),
    ] = None,
    model_name: options.ModelOption = "default",
    predictions_path: options.PredictionsOption = None,
    baseline: options.AgainstOption = None,
    domain_directory: options.DomainOption = None,
    split: options.SplitOption = None,
    use_gold_state: options.GoldStateOption = False,
    errors_only: Annotated[
        bool, typer.Option("--errors", help="Show only the turns with errors.")
    ] = False,
    single_step: Annotated[
        bool,
        typer.Option("--step", help="Wait for a key after each turn; c starts a chat from there."),
    ] = False,
    check_states: Annotated[
        bool,
        typer.Option("--check", help="Exit with status 1 if a state differs from the file's."),
    ] = False,
    explain: options.ExplainOption = False,
    today: options.TodayOption = None,
    as_json: options.JsonOption = False,
    log_options: LogOptions,
) -> None:
    """Run recorded dialogues through the model.

    Each turn shows the predicted Lev (Levenshtein belief span: the turn's slot updates) and
    belief state, beside the label if there is one.

    Example: tod replay chats.jsonl --errors
    """
    from tod_cli.evaluation.context import CorpusInventory, EvaluationContext
    from tod_cli.evaluation.replay import ReplayTotals, replay_dialogues
    from tod_cli.ui.console import is_interactive, print_message
    from tod_cli.ui.reports.replay import Replayer

    if single_step and (as_json or not is_interactive()):
        raise TodError("--step needs a terminal. Omit it in a pipe, and with --json.")
    if explain and predictions_path:
        raise TodError("--explain needs a model, and --predictions runs none. Omit one of them.")
    context = EvaluationContext(
        file,
        model_name,
        domain_directory,
        today,
        gold_state=use_gold_state,
        log_options=log_options,
    )
    systems = context.build_systems(predictions_path, baseline, replies=True)
    replayer = Replayer(context, systems[0], step=single_step, explain=explain)
    inventory = CorpusInventory()
    dialogues = context.read_dialogues(split, dialogue_ids or (), inventory=inventory)
    totals = ReplayTotals()
    for turns in replay_dialogues(context, systems, dialogues):
        totals.add(turns)
        selected_turns = [turn for turn in turns if turn.has_errors or not errors_only]
        if as_json:
            records = [turn.to_dict(explain=explain) for turn in selected_turns]
            print("".join(f"{json.dumps(record)}\n" for record in records), end="", flush=True)
        elif not replayer.show_dialogue(turns, selected_turns):
            return
    summary = totals.format_summary(file, needs_states=check_states)
    for message in (*context.collect_warnings(inventory), summary):
        print_message(message)
    if check_states and totals.error_turn_count:
        raise typer.Exit(options.CHECK_FAILED_EXIT_STATUS)
