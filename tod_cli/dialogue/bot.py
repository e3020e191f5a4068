"""One loaded model, shared by any number of conversations."""

import logging
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Self

from tod_cli.core.errors import TodError, translate_os_errors
from tod_cli.dialogue.chat import Chat
from tod_cli.dialogue.resumption import find_last_directory
from tod_cli.inference.loading import open_model
from tod_cli.inference.model_directory import (
    DEFAULT_MODEL_NAME,
    DOMAIN_DIRECTORY,
    resolve_model_path,
)
from tod_cli.kb.backend_loader import connect_backend, refuse_bookings
from tod_cli.kb.booking_store import BookingCallback

logger = logging.getLogger(__name__)


class Bot:
    """A loaded model and its domain, from which `chat` opens conversations.

    `model` is a model directory, or "default" for the default model. `domain` is a domain
    directory; without it, the bot uses the domain that the model was trained for.

    With `real`, the bot does what `tod chat` does: it stores bookings and conversations in the
    data directory, and runs the back end of `domain`. Otherwise each conversation has simulated
    bookings of its own, in memory.

    Threads may share a bot. Each of its chats is for one thread at a time. An invalid `model` or
    `domain` raises `TodError`.
    """

    def __init__(
        self,
        model: str | Path = DEFAULT_MODEL_NAME,
        domain: str | Path | None = None,
        *,
        real: bool = False,
    ) -> None:
        domain_directory = None if domain is None else Path(domain)
        self._is_persistent = real
        self._booking_callbacks: Mapping[str, BookingCallback] | None = None
        with translate_os_errors():
            self.model = open_model(str(model), domain_directory)
            if real and domain_directory:
                self._booking_callbacks = connect_backend(self.model.kb, domain_directory)
        logger.info("Loaded model=%s, domain=%s, real=%s", model, self.model.kb.directory, real)

    @classmethod
    def load_for_last_conversation(cls, model: str, save_path: Path | None = None) -> Self:
        """Load `model` as a real bot in the domain of the last conversation (in `save_path`).

        The user did not name that directory, so its back end does not run, and bookings that
        need the back end are refused.
        """
        with translate_os_errors():
            model_domain_directory = resolve_model_path(model) / DOMAIN_DIRECTORY
            domain_directory = find_last_directory(model_domain_directory, save_path)
        bot = cls(model, domain_directory)
        bot._is_persistent = True
        if domain_directory:
            bot._booking_callbacks = refuse_bookings(bot.model.kb, domain_directory)
        return bot

    @translate_os_errors()
    def chat(
        self, *, today: date | None = None, save: str | Path | None = None, resume: bool = False
    ) -> Chat:
        """Open a conversation that shares no state with any other. Close it, or use `with`.

        `today` is the date that relative dates count from; it defaults to the system date.
        `save` is a dialogue file, to which `Chat.close` adds the conversation. `resume` continues
        the last conversation of this bot's domain, or its last one in `save`; without
        `real=True` it raises `TodError`.
        """
        save_path = None if save is None else Path(save)
        if self._is_persistent:
            return Chat.open_persistent(
                self.model,
                today,
                save=save_path,
                resume=resume,
                booking_callbacks=self._booking_callbacks,
            )
        if resume:
            raise TodError("resume=True needs stored conversations. Create the Bot with real=True.")
        chat = Chat.open_simulated(self.model, today)
        if save_path:
            chat.save(save_path)
        return chat
