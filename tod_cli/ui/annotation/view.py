"""The content of the annotation screen. It is redrawn on every key, so it is plain styled text."""

import re
from collections.abc import Iterable, Iterator
from string import ascii_lowercase

from prompt_toolkit.application import get_app
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.utils import get_cwidth

from tod_cli.annotation.proposals import Proposal
from tod_cli.annotation.session import AnnotationSession
from tod_cli.core.belief_state import Edit
from tod_cli.core.inflection import join_with_conjunction
from tod_cli.core.lev import format_lev
from tod_cli.core.text_normalization import strip_control_characters
from tod_cli.ui.tables import format_value

type Fragment = tuple[str, str]  # a style and its text
type Line = list[Fragment]

DIM_STYLE = "fg:ansibrightblack"
ERROR_STYLE = "bold fg:ansired"
GUTTER_WIDTH = 6
MAX_HISTORY_TURN_COUNT = 40  # more than a screen can show

_WORD_PATTERN = re.compile(r"\s*\S+|\s+")  # a word includes the whitespace before it
_OPERATION_STYLES = {
    "INS": "bold fg:ansigreen",
    "DEL": "bold fg:ansired",
    "SUB": "bold fg:ansiyellow",
}


def wrap_lines(lines: Iterable[Line]) -> StyleAndTextTuples:
    """Join `lines`, wrapped between words to the terminal's width and indented by the gutter."""
    terminal_width = get_app().output.get_size().columns
    fragments: StyleAndTextTuples = []
    for line in lines:
        if fragments:
            fragments.append(("", "\n"))
        fragments += _wrap_line(line, terminal_width)
    return fragments


def render_header(session: AnnotationSession) -> Line:
    """Return the dialogue id, the cursor position and the progress of `session`."""
    cursor = session.cursor
    turn_position = f"turn {cursor.turn_index} of 0-{len(cursor.dialogue) - 1}"
    dialogue_number = f"#{cursor.dialogue_index + 1:,}"
    progress = f"{session.closed_turn_count:,}/{session.turn_count:,} turns done"
    return [("", f" {cursor.dialogue.id}  {turn_position}  {dialogue_number}  {progress}")]


def render_history(session: AnnotationSession) -> Iterator[Line]:
    """Yield the dialogue up to the current turn of `session`, with each earlier turn's Lev."""
    annotated = session.cursor.dialogue
    current_index = session.cursor.turn_index
    for turn_index in range(max(current_index - MAX_HISTORY_TURN_COUNT, 0), current_index + 1):
        is_current = turn_index == current_index
        response, utterance = annotated.get_exchange(turn_index)
        if response:
            yield [_render_gutter("bot"), ("" if is_current else DIM_STYLE, response)]
        yield [_render_gutter("user"), ("bold" if is_current else DIM_STYLE, utterance)]
        previous_state = annotated.get_state_before(turn_index)
        edits = previous_state.compute_edits(annotated.get_state_after(turn_index))
        if edits and (session.is_finished or not is_current):
            style = "fg:ansimagenta" if annotated[turn_index].is_label else DIM_STYLE
            yield [_render_gutter(""), (style, _format_edits(session, edits))]
    final_response = annotated.get_previous_response(current_index + 1)
    if session.is_finished and final_response:
        yield [_render_gutter("bot"), ("bold", final_response)]


def render_panel(session: AnnotationSession) -> Iterator[Line]:
    """Yield the edits, warnings, state, alternatives and response of the turn in `session`."""
    if session.is_finished:
        yield from _render_state(session)
        yield from _render_conflicts(session)
        return
    annotation = session.cursor.annotation
    yield from _render_edits(session)
    if annotation.flag:
        yield [_render_gutter("flag"), ("fg:ansiyellow", annotation.flag)]
    yield from _render_conflicts(session)
    if warning := _get_turn_warning(session):
        yield _render_warning(warning)
    yield from _render_state(session)
    yield from _render_alternatives(session)
    if response := annotation.corrected_response or session.cursor.turn.system:
        yield [_render_gutter("reply"), (DIM_STYLE, response)]


def _wrap_line(line: Line, terminal_width: int) -> Iterator[Fragment]:
    column = 0
    for style, text in line:
        row_text = ""
        for word in _WORD_PATTERN.findall(strip_control_characters(text)):
            is_blank = word.isspace()
            word_width = get_cwidth(word)
            if column + word_width > terminal_width and column > GUTTER_WIDTH and not is_blank:
                yield style, row_text
                yield "", "\n" + " " * GUTTER_WIDTH
                row_text = ""
                column = GUTTER_WIDTH
                word = word.lstrip()
                word_width = get_cwidth(word)
            if column < terminal_width or not is_blank:
                row_text += word
                # The window itself breaks a word that is wider than the terminal.
                column = (column + word_width - 1) % terminal_width + 1
        yield style, row_text


def _render_edits(session: AnnotationSession) -> Iterator[Line]:
    edits = session.edits
    is_edited = session.cursor.draft is not None
    source = "(edited)" if is_edited else _format_source(session.proposals[0])
    yield [_render_gutter("edits"), (DIM_STYLE, source if edits else f"none  {source}")]
    key_width = max((len(" ".join(edit.key)) for edit in edits), default=0)
    for edit_index, edit in enumerate(edits):
        letter = ascii_lowercase[edit_index : edit_index + 1]  # the key that drops it
        arrow = " -> " if edit.new else ""
        confidence = "" if edit.confidence is None else f"  {edit.confidence:.2f}"
        yield [
            _render_gutter(letter),
            (_OPERATION_STYLES[edit.op], f"{edit.op} "),
            ("", f"{' '.join(edit.key):{key_width}}  "),
            (DIM_STYLE, format_value(edit.old) + arrow if edit.old else ""),
            ("bold", format_value(edit.new) if edit.new else ""),
            (DIM_STYLE, confidence),
        ]


def _get_turn_warning(session: AnnotationSession) -> str | None:
    annotation = session.cursor.annotation
    if annotation.review_reason:
        return f"The input has changed. {annotation.review_reason}"
    if annotation.decision == "disputed":
        annotators = [label.annotator for label in annotation.candidate_labels]
        return f"{join_with_conjunction(annotators)} disagree here."
    if session.has_model_disagreement:
        return "The model predicts different edits."
    return None


def _render_state(session: AnnotationSession) -> Iterator[Line]:
    state = session.draft_state
    edited_keys = {edit.key for edit in session.edits}
    session.kb.set_today(session.today)
    matches = session.kb.find_matches(state)
    for line_index, (domain, values) in enumerate(state.nested().items()):
        line = [_render_gutter("" if line_index else "state"), ("fg:ansicyan", domain)]
        for slot_name, value in values.items():
            style = "bold" if (domain, slot_name) in edited_keys else ""
            line.append((style, f"  {slot_name}={format_value(value)}"))
        if domain in matches:
            match_count = len(matches[domain])
            line.append((DIM_STYLE if match_count else "fg:ansired", f"  KB:{match_count:,}"))
        yield line


def _render_alternatives(session: AnnotationSession) -> Iterator[Line]:
    for rank, proposal in enumerate(session.proposals[1:], start=1):
        edits = session.previous_state.compute_edits_for_updates(proposal.updates)
        yield [
            _render_gutter("or" if rank == 1 else ""),
            ("bold", f"{rank} "),
            ("", _format_edits(session, edits)),
            (DIM_STYLE, f"  {_format_source(proposal)}"),
        ]


def _render_conflicts(session: AnnotationSession) -> Iterator[Line]:
    for turn_index, annotation in sorted(session.cursor.dialogue.annotations.items()):
        if annotation.conflicts:
            slot_names = join_with_conjunction([" ".join(key) for key in annotation.conflicts])
            yield _render_warning(
                f"Conflict: turn {turn_index} sets {slot_names}, which an earlier turn has changed."
            )


def _render_warning(message: str) -> Line:
    return [_render_gutter("!"), (ERROR_STYLE, message)]


def _render_gutter(label: str) -> Fragment:
    return DIM_STYLE, f"{label:>{GUTTER_WIDTH - 1}} "


def _format_source(proposal: Proposal) -> str:
    if not proposal.source:
        return ""
    if proposal.probability is None:
        return f"({proposal.source})"
    return f"({proposal.source} {proposal.probability:.2f})"


def _format_edits(session: AnnotationSession, edits: Iterable[Edit]) -> str:
    return format_lev(edits, session.kb.schema.get_slot_names()) or "no change"
