"""The `tod init` command."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from tod_cli.cli import options


def init(
    tables: Annotated[
        list[Path] | None,
        typer.Argument(
            help="CSV, TSV, xlsx, xls, xlsb, ods, JSON or SQLite files. "
            "Each table becomes a domain."
        ),
    ] = None,
    *,
    output_directory: options.OutputDirectoryOption,
    sgd_schema_path: Annotated[
        Path | None,
        typer.Option(
            "--schema", metavar="FILE", help="An SGD schema.json that gives slot names and roles."
        ),
    ] = None,
    slot_list: Annotated[
        str,
        typer.Option(
            "--slots",
            metavar="LIST",
            help="The slots of a domain with no table: city,when:date,size=big|small",
        ),
    ] = "",
    booking_slot_list: Annotated[
        str | None,
        typer.Option(
            "--book",
            metavar="LIST",
            help="The slots that a booking needs, or `none`. Default: a date and a time unless "
            "the table has its own, plus people if it has a capacity column.",
        ),
    ] = None,
    date_order: Annotated[
        Literal["dmy", "mdy"] | None,
        typer.Option("--dates", help="The field order of a date such as 03/04/2027."),
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(metavar="CODEC", help="The tables' text encoding, such as cp1250.")
    ] = None,
) -> None:
    """Create a domain directory from your own tables.

    Example: tod init salons.csv -o salons
    """
    from tod_cli.core.text_normalization import strip_control_characters
    from tod_cli.schema_inference.create_domain import create_domain
    from tod_cli.schema_inference.slot_roles import to_slot_name
    from tod_cli.ui.console import Terminal
    from tod_cli.ui.reports.schema import show_domains

    booking_slot_names = None
    if booking_slot_list is not None:
        names = _split_list(booking_slot_list)
        booking_slot_names = [to_slot_name(name) for name in names if name != "none"]
    messages: list[str] = []
    kb = create_domain(
        output_directory,
        table_paths=tables or (),
        services_path=sgd_schema_path,
        slot_specs=_split_list(slot_list),
        booking_slot_names=booking_slot_names,
        date_order=date_order or "",
        encoding=encoding,
        log_message=messages.append,
    )
    show_domains(Terminal(), kb)
    for message in messages:
        print(strip_control_characters(message))
    print(f"Wrote {output_directory}. Correct any of this in {output_directory / 'schema.toml'}.")
    print(f"Try it: tod chat --domain {output_directory}")


def _split_list(text: str) -> list[str]:
    """Return the non-empty items of the comma-separated `text`."""
    return [item.strip() for item in text.split(",") if item.strip()]
