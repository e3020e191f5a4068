"""The chat's prompt: line history, and completion of commands, slots and entity names."""

from collections.abc import Iterator

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.history import FileHistory

from tod_cli.core.slot_value import DONT_CARE
from tod_cli.dialogue.slash_commands import COMMANDS
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.storage.paths import get_data_directory
from tod_cli.storage.permissions import ensure_private_file

MAX_COMPLETION_COUNT = 200
MAX_PREFIX_WORD_COUNT = 4


class ChatCompleter(Completer):
    """A completer of slash commands and their arguments, and of the values in `kb`."""

    def __init__(self, kb: KnowledgeBase) -> None:
        self._kb = kb

    def get_completions(
        self, document: Document, complete_event: CompleteEvent
    ) -> Iterator[Completion]:
        """Yield the completions of the text before the cursor in `document`."""
        line = document.text_before_cursor
        if line.startswith("/"):
            *preceding_words, prefix = line.split(" ", 3)
            candidates = self._list_command_candidates(preceding_words)
        else:
            prefix, candidates = self._find_value_candidates(line)
        for completion in _filter_by_prefix(candidates, prefix)[:MAX_COMPLETION_COUNT]:
            description = COMMANDS[completion].description if completion in COMMANDS else ""
            yield Completion(completion, -len(prefix), display_meta=description)

    def _list_command_candidates(self, preceding_words: list[str]) -> list[str]:
        """Return the commands, domains, slots or values that can follow `preceding_words`."""
        if not preceding_words:
            return list(COMMANDS)
        command_name, *arguments = preceding_words
        command = COMMANDS.get(command_name)
        if command is None or len(arguments) >= command.completable_argument_count:
            return []
        domains = self._kb.schema.domains
        if not arguments:
            return list(domains)
        domain = domains.get(arguments[0])
        if domain is None:
            return []
        slots = {slot.name: slot for slot in domain.state_slots}
        if len(arguments) == 1:
            return list(slots)
        slot = slots.get(arguments[1])
        if slot is None:
            return []
        return [*self._kb.get_value_choices(domain.name, slot), DONT_CARE.serialize()]

    def _find_value_candidates(self, line: str) -> tuple[str, list[str]]:
        """Return the longest suffix of `line` that starts a table value, and those values."""
        display_values = self._kb.list_display_values()
        words = line.split(" ")[-MAX_PREFIX_WORD_COUNT:]
        for start_index in range(len(words)):
            prefix = " ".join(words[start_index:])
            if prefix and (candidates := _filter_by_prefix(display_values, prefix)):
                return prefix, candidates
        return "", []


def read_prompt_lines(kb: KnowledgeBase, *, save_history: bool = True) -> Iterator[str]:
    """Yield the lines typed at a prompt that completes from `kb`, until Ctrl-D.

    Ctrl-C clears the line. With `save_history`, later prompts can recall the lines.
    """
    session: PromptSession[str] = PromptSession(
        [("bold fg:ansiblue", "you> ")],
        history=_open_history() if save_history else None,
        completer=ChatCompleter(kb),
        complete_while_typing=Condition(lambda: session.default_buffer.text.startswith("/")),
        reserve_space_for_menu=4,
    )
    while True:
        try:
            yield session.prompt()
        except KeyboardInterrupt:
            continue
        except EOFError:
            return


def _filter_by_prefix(candidates: list[str], prefix: str) -> list[str]:
    """Return the `candidates` that start with `prefix`, ignoring case."""
    lowercase_prefix = prefix.lower()
    return [candidate for candidate in candidates if candidate.lower().startswith(lowercase_prefix)]


def _open_history() -> FileHistory:
    """Open the private history file in the data directory."""
    path = get_data_directory() / "history"
    ensure_private_file(path)
    return FileHistory(path)
