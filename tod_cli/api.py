"""The public API, described in docs/api.md. Every other module may change.

`Bot` loads a model and opens a `Chat`, whose turns return a `TurnResult`. `read_corpus` and
`write_dialogues` convert between files and `Dialogue`s, and `evaluate` scores a model on them.
Bad input raises `TodError`. A back end raises `BookingRefusedError` to refuse a booking.

If the environment variable `TOD_LOG` is debug, info or warning when this module is imported, log
records of that level go to standard error. Otherwise the program's own `logging` configuration
applies to the `tod_cli` logger.
"""

import logging
import os

from tod_cli.core.belief_state import Edit, State
from tod_cli.core.dialogue import Dialogue, Turn
from tod_cli.core.errors import TodError
from tod_cli.data.corpus import read_corpus
from tod_cli.data.formats.native import write_dialogues
from tod_cli.dialogue.bot import Bot
from tod_cli.dialogue.chat import Chat
from tod_cli.dialogue.pipeline import TurnResult
from tod_cli.evaluation.evaluate import evaluate
from tod_cli.evaluation.report import Report
from tod_cli.kb.failures import BookingRefusedError
from tod_cli.logging_config import configure_logging

__all__ = [
    "BookingRefusedError",
    "Bot",
    "Chat",
    "Dialogue",
    "Edit",
    "Report",
    "State",
    "TodError",
    "Turn",
    "TurnResult",
    "evaluate",
    "read_corpus",
    "write_dialogues",
]

if _level_name := os.environ.get("TOD_LOG"):
    try:
        configure_logging(_level_name)
    except TodError as error:  # a diagnostic variable must not stop the importing program
        logging.getLogger(__name__).warning("%s", error)
