"""Drive `tod` in a pseudo-terminal, and read its screen."""

import time
from contextlib import suppress

import pexpect
import pyte

from tests.support.cli import CLI_COMMAND

TIMEOUT_SECONDS = 60


class Terminal:
    """A `tod` process with `arguments`, started in `working_directory` on an 80x50 screen."""

    def __init__(self, working_directory, *arguments):
        self.screen = pyte.Screen(80, 50)
        self._stream = pyte.Stream(self.screen)
        command = [*CLI_COMMAND[1:], *map(str, arguments)]
        self.child = pexpect.spawn(
            CLI_COMMAND[0], command, cwd=working_directory, dimensions=(50, 80), encoding="utf-8"
        )
        self.screen.write_process_input = self.child.send  # answers cursor position requests

    def wait_for_text(self, text, after=""):
        """Send the keys `after`, and wait until the screen shows `text`."""
        self.child.send(after)
        self._wait_until(lambda: text in "\n".join(self.screen.display))

    def wait_for_prompt(self, after):
        """Send the keys `after`, and wait until the cursor is on an empty chat prompt."""
        self.child.send(after)
        self._wait_until(lambda: self.screen.display[self.screen.cursor.y].strip() == "you>")

    def wait_for_exit(self, after):
        """Send the keys `after`, and return the exit status."""
        self.child.send(after)
        self.child.expect(pexpect.EOF, timeout=TIMEOUT_SECONDS)
        return self.child.wait()

    def _wait_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            assert time.monotonic() < deadline, "\n".join(self.screen.display)
            with suppress(pexpect.TIMEOUT):
                self._stream.feed(self.child.read_nonblocking(65536, timeout=0.1))
