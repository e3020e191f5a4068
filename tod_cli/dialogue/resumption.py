"""Choosing the conversation that `--continue` resumes, and the domain directory that it needs."""

import logging
from collections.abc import Iterator
from pathlib import Path

from tod_cli.core.belief_state import State
from tod_cli.core.dialogue import Dialogue
from tod_cli.core.errors import TodError
from tod_cli.core.schema import Schema
from tod_cli.data.formats.native import read_dialogues, serialize_turn
from tod_cli.dialogue.dialogue_state import DialogueState
from tod_cli.dialogue.event_log import (
    EVENT_LOG_FORMAT_VERSION,
    EventLog,
    EventLogHeader,
    PersistentEventLog,
    TurnEvent,
    list_conversation_ids,
    read_header,
    read_state_keys,
)
from tod_cli.kb.booking_store import BookingStore
from tod_cli.kb.knowledge_base import SCHEMA_FILE, KnowledgeBase
from tod_cli.kb.location import DEFAULT_PROJECT, get_default_directory
from tod_cli.kb.schema_io import read_schema

logger = logging.getLogger(__name__)


def open_event_log(
    kb: KnowledgeBase, project_id: str | None, save_path: Path | None, *, resume: bool
) -> PersistentEventLog:
    """Start a conversation in `project_id` or, with `resume`, open that project's last one.

    With `save_path`, only the conversations in that dialogue file are considered.
    """
    domain_directory = str(kb.directory) if kb.directory else None
    header = EventLogHeader(EVENT_LOG_FORMAT_VERSION, project_id, domain_directory)
    if not resume:
        return PersistentEventLog(header)
    for conversation_id, dialogue in _iter_candidates(save_path):
        if _is_resumable(conversation_id, project_id, kb.schema):
            event_log = PersistentEventLog(header, conversation_id)
            if dialogue and not event_log.events:
                _import_dialogue(event_log, dialogue)
            return event_log
        logger.debug("Not resuming %r: it is not in project %s", conversation_id, project_id)
    return PersistentEventLog(header)


def find_last_directory(model_domain_directory: Path, save_path: Path | None) -> Path | None:
    """Return the domain directory of the last conversation, or of the last in `save_path`.

    Return None if that is `model_domain_directory`, or if there is no conversation.
    """
    conversation_id, _ = next(_iter_candidates(save_path), (None, None))
    if conversation_id is None:
        return None
    header = read_header(conversation_id)
    if header is None:
        _check_schema_compatibility(conversation_id, model_domain_directory / SCHEMA_FILE)
        return None
    for directory in _iter_domain_directories(header, model_domain_directory):
        if _is_in_project(directory, header.project_id):
            return None if directory.resolve() == model_domain_directory.resolve() else directory
    raise TodError(
        f"Conversation {conversation_id} used the domain directory {header.domain_directory}, "
        "which is no longer there. Name its new path with --domain, or omit --continue."
    )


def _iter_candidates(save_path: Path | None) -> Iterator[tuple[str, Dialogue | None]]:
    """Yield each conversation's id, last first, with its dialogue if it is from `save_path`."""
    if save_path is None:
        for conversation_id in list_conversation_ids():
            yield conversation_id, None
    elif save_path.is_file():
        for dialogue in reversed(list(read_dialogues(save_path))):
            yield dialogue.id, dialogue


def _is_resumable(conversation_id: str, project_id: str | None, schema: Schema) -> bool:
    """Return whether `conversation_id` is in `project_id` or, with no project, fits `schema`."""
    header = read_header(conversation_id)
    if header:
        return header.project_id == project_id
    return _is_schema_compatible(conversation_id, schema)


def _is_schema_compatible(conversation_id: str, schema: Schema) -> bool:
    """Return whether `schema` has every slot in the stored state of `conversation_id`."""
    return read_state_keys(conversation_id).issubset(schema.get_state_keys())


def _check_schema_compatibility(conversation_id: str, schema_path: Path) -> None:
    """Raise `TodError` if the schema at `schema_path` lacks a slot of `conversation_id`."""
    if not schema_path.is_file():
        return
    schema, _ = read_schema(schema_path)
    if not _is_schema_compatible(conversation_id, schema):
        raise TodError(
            f"Conversation {conversation_id} used another domain, which its release of tod did "
            "not record. Name that directory with --domain."
        )


def _iter_domain_directories(
    header: EventLogHeader, model_domain_directory: Path
) -> Iterator[Path]:
    """Yield the directories that may hold the domain of the conversation with `header`."""
    if header.project_id == DEFAULT_PROJECT:
        yield get_default_directory()
    if header.domain_directory:
        yield Path(header.domain_directory)
    project = BookingStore.open_persistent().get_projects().get(header.project_id or "")
    if project and (current_directory := project.find_directory()):
        yield current_directory
    yield model_domain_directory


def _is_in_project(directory: Path, project_id: str | None) -> bool:
    """Return whether `directory` is a domain directory of `project_id`."""
    if project_id == DEFAULT_PROJECT and directory == get_default_directory():
        return True
    if not (directory / SCHEMA_FILE).is_file():
        return False
    return BookingStore.open_persistent(kb=KnowledgeBase.open(directory)).project_id == project_id


def _import_dialogue(event_log: EventLog, dialogue: Dialogue) -> None:
    """Append the turns of `dialogue`, which has no stored events, to the empty `event_log`."""
    belief_state = State()
    active_domain = None
    is_corrected = any(turn.state is not None or turn.start for turn in dialogue.turns)
    for turn in dialogue.turns:
        previous_state = belief_state
        if turn.state is not None:
            belief_state = turn.state
        elif turn.predicted is not None:
            belief_state = turn.predicted
        if turn.domain:
            active_domain = turn.domain
        elif edits := previous_state.compute_edits(belief_state):
            active_domain = edits[0].domain
        dialogue_state = DialogueState(
            belief_state, active_domain, turn.system or "", is_corrected=is_corrected
        )
        event_log.append(TurnEvent(dialogue_state, serialize_turn(turn)))
