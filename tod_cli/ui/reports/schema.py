"""The summary of each domain that `tod init` prints."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from tod_cli.core.schema import Slot
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.kb.table_io import Row
from tod_cli.ui.tables import create_table, render_text

SAMPLE_ROW_COUNT = 50
MAX_EXAMPLE_COUNT = 3
MAX_EXAMPLES_WIDTH = 32

_ROLE_DESCRIPTIONS = {"search": "search by", "tell": "tell on request", "book": "ask, to book"}


def show_domains(console: Console, kb: KnowledgeBase) -> None:
    """Print each slot of `kb` to `console`, with its type, its role and example values."""
    for name, domain in kb.schema.domains.items():
        rows = kb.tables[name].rows if name in kb.tables else ()
        slots_table = create_table("slot", "type", "role", "for example")
        for slot in domain.slots.values():
            if slot.column:  # a derived bound, which its column's slot describes
                continue
            examples = _render_examples(slot, rows[:SAMPLE_ROW_COUNT])
            slots_table.add_row(
                render_text(slot.name, "bold"), slot.type, _describe_role(slot), examples
            )
        title = f"{name}: {len(rows):,} rows" if rows else name
        console.print(render_text(title, "bold cyan"), slots_table, "")


def _render_examples(slot: Slot, rows: Sequence[Row]) -> Text:
    """Render the first distinct values of `slot`, from `rows` and then from the schema."""
    cells = filter(None, (row.get(slot.name) for row in rows))
    distinct_values = list(dict.fromkeys([*cells, *slot.values]))
    examples = render_text(", ".join(distinct_values[:MAX_EXAMPLE_COUNT]), "dim")
    examples.truncate(MAX_EXAMPLES_WIDTH, overflow="ellipsis")
    return examples


def _describe_role(slot: Slot) -> str:
    if slot.bounds:
        return "search by, also bounds" if slot.role == "search" else "search by bounds"
    return _ROLE_DESCRIPTIONS[slot.role]
