"""Render the README's screenshot from a real chat: python docs/picture.py"""

import io
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import DIMMED_MONOKAI

from tod_cli.dialogue.chat import Chat
from tod_cli.dialogue.slash_commands import handle_input
from tod_cli.inference.loading import open_model
from tod_cli.ui.chat.view import ChatView

PREVIOUS_UTTERANCE = "I need a guesthouse in the north with parking"
DISPLAYED_UTTERANCE = "forget the parking, but I want 4 stars"
SVG_TEMPLATE = """\
<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{ font: {char_height}px/{line_height}px "DejaVu Sans Mono", Menlo, monospace }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})" class="{unique_id}-matrix">{matrix}</g>
</svg>
"""


def write_screenshot(output_path: Path) -> None:
    """Write the chat's view of `DISPLAYED_UTTERANCE` to `output_path` as SVG."""
    console = Console(file=io.StringIO(), record=True, width=94)
    chat = Chat.open_simulated(open_model("default"))
    view = ChatView(chat, console=console)
    chat.say(PREVIOUS_UTTERANCE)
    for line in view.echo_lines([DISPLAYED_UTTERANCE]):
        view.show(handle_input(chat, line))
    svg = console.export_svg(
        title="", theme=DIMMED_MONOKAI, code_format=SVG_TEMPLATE, unique_id="tod"
    )
    output_path.write_text(svg, encoding="utf-8")


if __name__ == "__main__":
    write_screenshot(Path(__file__).with_name("turn.svg"))
