"""The sections that `--explain` adds to a turn in `tod chat` and `tod replay`."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from tod_cli.core.text_normalization import strip_control_characters
from tod_cli.dialogue.explanation import LevChange, ScoredLev, TurnExplanation

MIN_DISPLAYED_PROBABILITY = 0.001


def build_explanation_sections(explanation: TurnExplanation) -> list[tuple[str, RenderableType]]:
    """Return a label and a body for each part of `explanation`, in processing order."""
    sections: list[tuple[str, RenderableType]] = []
    for model_input in explanation.model_inputs:
        sections.append(("input", _render_model_input(model_input)))
    sections.append(("raw", _render_lev(explanation.raw_lev)))
    if explanation.changes:
        sections.append(("post", Group(*map(_render_change, explanation.changes))))
    else:
        sections.append(("post", Text("(no post-processor changed it)", "dim")))
    if explanation.nbest:
        sections.append(("nbest", _render_nbest(explanation.nbest)))
    if explanation.policy_rules:
        sections.append(("rules", Text(", ".join(explanation.policy_rules))))
    return sections


def _render_model_input(model_input: str) -> Text:
    rendered = Text(strip_control_characters(model_input))
    rendered.highlight_regex(r"<[A-Z]+>", "dim")
    return rendered


def _render_lev(lev: str) -> Text:
    if not lev:
        return Text("(no change)", "dim")
    return Text(strip_control_characters(lev), "magenta")


def _render_change(change: LevChange) -> Group:
    grid = _create_grid()
    grid.add_row("before", _render_lev(change.before))
    grid.add_row("after", _render_lev(change.after))
    return Group(Text(change.name, "bold"), grid)


def _render_nbest(nbest: list[ScoredLev]) -> Table:
    grid = _create_grid()
    for lev, probability in nbest:
        if probability < MIN_DISPLAYED_PROBABILITY:
            grid.add_row(f"<{MIN_DISPLAYED_PROBABILITY:.1%}", _render_lev(lev))
        else:
            grid.add_row(f"{probability:.1%}", _render_lev(lev))
    return grid


def _create_grid() -> Table:
    grid = Table.grid(padding=(0, 1))
    grid.add_column(style="dim", justify="right", no_wrap=True)
    grid.add_column(overflow="fold")
    return grid
