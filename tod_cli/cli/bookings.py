"""The `tod bookings` commands."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tod_cli.cli.options import JsonOption
from tod_cli.core.errors import TodError

if TYPE_CHECKING:
    from tod_cli.kb.booking_store import BookingStore

app = typer.Typer(rich_markup_mode=None)

ProjectOption = Annotated[
    Path | None,
    typer.Option("--domain", metavar="DIR", help="Only the bookings of this domain directory."),
]


@app.callback(invoke_without_command=True)
def list_bookings(
    context: typer.Context,
    *,
    include_cancelled: Annotated[
        bool, typer.Option("--all", help="Include cancelled bookings.")
    ] = False,
    domain_directory: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """List, export and cancel the bookings made in chat.

    Example: tod bookings --json > bookings.jsonl
    """
    if context.invoked_subcommand:
        context.obj = domain_directory
        return
    booking_store = _open_booking_store(domain_directory)
    bookings = booking_store.list_bookings()
    if not include_cancelled:
        bookings = [booking for booking in bookings if booking.status == "booked"]
    projects = booking_store.get_projects().values()
    project_directories = {project.id: project.directory for project in projects}
    if as_json:
        for booking in bookings:
            directory = project_directories.get(booking.project or "")
            print(json.dumps({**booking.to_dict(), "directory": directory}))
    elif bookings:
        from tod_cli.ui.console import Terminal
        from tod_cli.ui.tables import build_bookings_table

        Terminal().print(build_bookings_table(bookings, project_directories))
    else:
        typer.echo("There are no bookings. `tod chat` makes them.", err=True)


@app.command("cancel")
def cancel_booking(
    context: typer.Context,
    reference: Annotated[str, typer.Argument(help="The booking's reference.")],
    domain_directory: ProjectOption = None,
) -> None:
    """Cancel a booking.

    Example: tod bookings cancel KT7M2QXA
    """
    from tod_cli.core.text_normalization import strip_control_characters

    booking_store = _open_booking_store(domain_directory or context.obj)
    booking = booking_store.find(reference)
    if booking is None:
        raise TodError(f'There is no booking "{reference}". `tod bookings` lists the references.')
    if booking.remote:
        raise TodError(
            f"{booking.reference} was made through a back end. Cancel it in `tod chat --domain`."
        )
    booking_store.cancel(booking)
    print(strip_control_characters(f"Cancelled {booking.reference}: {booking.description}."))


def _open_booking_store(domain_directory: Path | None) -> BookingStore:
    """Open the bookings of the project in `domain_directory`, or of every project."""
    from tod_cli.dialogue.event_log import restrict_event_logs
    from tod_cli.kb.booking_store import BookingStore
    from tod_cli.kb.knowledge_base import KnowledgeBase
    from tod_cli.kb.table_index import restrict_index_cache

    restrict_event_logs()
    restrict_index_cache()
    kb = KnowledgeBase.open(domain_directory) if domain_directory else None
    return BookingStore.open_persistent(kb=kb)
