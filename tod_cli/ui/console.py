"""The console that every command prints to."""

import gc
import sys
from typing import Any

from rich.console import Console, Group

from tod_cli.core.text_normalization import strip_control_characters

INTERACTIVE_GC_THRESHOLD = 1000


class Terminal(Console):
    """A rich console that omits trailing whitespace when its output is redirected."""

    def print(self, *objects: Any, **options: Any) -> None:
        """Print `objects`. In a file or a pipe, and with no `options`, strip each line's end."""
        if self.is_terminal or options:
            super().print(*objects, **options)
            return
        plain_lines = []
        for segments in self.render_lines(Group(*objects or [""]), pad=False):
            plain_lines.append("".join(segment.text for segment in segments).rstrip())
        self.out("\n".join(plain_lines), highlight=False)


def is_interactive() -> bool:
    """Return whether both standard input and standard output are terminals."""
    return sys.stdin.isatty() and sys.stdout.isatty()


def configure_interactive_gc() -> None:
    """Exempt the loaded objects from garbage collection, and collect new ones often.

    Redrawing creates reference cycles, and collecting many at once would delay a key press.
    """
    gc.freeze()
    gc.set_threshold(INTERACTIVE_GC_THRESHOLD)


def print_message(message: str) -> None:
    """Print `message` to standard error, without control characters."""
    print(strip_control_characters(message), file=sys.stderr)
