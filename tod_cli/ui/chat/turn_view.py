"""Rendering one turn, for chat and replay."""

from collections.abc import Iterable, Mapping

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from tod_cli.core.semantic_frame import OUTSIDE_TAG
from tod_cli.dialogue.dialogue_state import DialogueState
from tod_cli.dialogue.pipeline import TurnResult
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.kb.table import RowIndices
from tod_cli.ui.tables import (
    build_edits_table,
    build_entities_table,
    build_match_counts_table,
    build_state_table,
    render_text,
)

DEFAULT_ROW_COUNT = 3
LABEL_WIDTH = 5

type Section = tuple[str, RenderableType]  # a label and its content

_SPEAKER_STYLES = {"you": "bold blue", "bot": "bold green"}


def build_turn_sections(kb: KnowledgeBase, result: TurnResult) -> list[Section]:
    """Return the sections that show the Lev, act, edits, state and `kb` matches of `result`."""
    prediction = result.prediction
    dialogue_state = result.dialogue_state
    act_text = render_text(f"{dialogue_state.active_domain or ''} {prediction.act}".strip())
    latency_text = render_text(f"  {result.latency_ms:.0f} ms", "dim")
    sections: list[Section] = [
        ("Lev", render_text(result.lev, "magenta") or render_text("(no change)", "dim")),
        ("act", Text.assemble(act_text, latency_text)),
    ]
    if prediction.frame:
        words = result.user_utterance.split()
        sections.append(("intent", render_text(prediction.frame.intent)))
        sections.append(("tags", _render_tagged_words(words, prediction.frame.tags)))
    if result.edits:
        sections.append(("edits", build_edits_table(result.edits)))
    if result.state:
        sections.append(("state", build_state_table(result.state, result.edits)))
    if result.matches:
        active_domain = dialogue_state.active_domain
        sections.append(("KB", render_matches(kb, dialogue_state, result.matches, active_domain)))
    return sections


def render_matches(
    kb: KnowledgeBase,
    dialogue_state: DialogueState,
    matches: Mapping[str, RowIndices],
    listed_domain: str | None,
    max_row_count: int | None = None,
) -> RenderableType:
    """Render each domain's number of `matches`, and some matching rows of `listed_domain`.

    Those are the first `max_row_count` rows or, without it, the rows that the bot last listed in
    `dialogue_state`, else the first few.
    """
    relaxed_counts = {}
    for domain_name, row_indices in matches.items():
        if not row_indices:
            constraints = dialogue_state.belief_state.get_domain_values(domain_name)
            relaxed_counts[domain_name] = kb.tables[domain_name].count_relaxed_matches(
                constraints, use_cached_result=True
            )
    counts_table = build_match_counts_table(matches, relaxed_counts)
    if not listed_domain or not matches.get(listed_domain):
        return counts_table
    kb_table = kb.tables[listed_domain]
    row_indices = matches[listed_domain][: max_row_count or DEFAULT_ROW_COUNT]
    if max_row_count is None:
        listed_entity_ids = dialogue_state.listed_entities.get(listed_domain, ())
        row_indices = kb_table.find_row_indices(listed_entity_ids) or row_indices
    focused_entity_id = dialogue_state.focused_entities.get(listed_domain)
    return Group(counts_table, build_entities_table(kb_table, row_indices, focused_entity_id))


def render_sections(sections: Iterable[Section]) -> Table:
    """Lay out `sections` with their labels in a left margin."""
    grid = Table.grid(padding=(0, 1))
    grid.add_column(style="dim", justify="right", no_wrap=True, min_width=LABEL_WIDTH)
    grid.add_column(overflow="fold")
    for label, content in sections:
        grid.add_row(label, content)
    return grid


def render_utterance(speaker: str, utterance: str, style: str = "") -> Table:
    """Render `utterance` in `style`, after a prompt that names `speaker`."""
    grid = Table.grid()
    grid.add_column(no_wrap=True, min_width=LABEL_WIDTH)
    grid.add_column(overflow="fold")
    speaker_style = _SPEAKER_STYLES.get(speaker, "dim")
    grid.add_row(render_text(f"{speaker}> ", speaker_style), render_text(utterance, style))
    return grid


def _render_tagged_words(words: Iterable[str], tags: Iterable[str]) -> Text:
    """Render `words`, each followed by its BIO tag in `tags` unless it is outside every span."""
    rendered_words = []
    for word, tag in zip(words, tags, strict=True):
        if tag == OUTSIDE_TAG:
            rendered_words.append(render_text(word, "dim"))
        else:
            rendered_words.append(render_text(word, "bold") + render_text(f":{tag}", "cyan"))
    return Text(" ").join(rendered_words)
