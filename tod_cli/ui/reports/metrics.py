"""The terminal output of `tod eval`, built from the records that `--json` prints."""

from collections.abc import Sequence

from rich.columns import Columns
from rich.console import Console
from rich.table import Table

from tod_cli.evaluation.metrics.dst import Breakdown
from tod_cli.evaluation.report import SUMMARY_METRIC_TITLES, Record, Report, iter_breakdown_rows
from tod_cli.ui.tables import create_numeric_table, create_table, format_value, render_text


def show_report(console: Console, report: Report) -> None:
    """Print the metrics, breakdowns, most frequent errors and signatures of `report`."""
    system_names = [scores.name for scores in report.scores]
    records = [scores.to_dict() for scores in report.scores]
    system_record = records[0]
    heading = render_text(f"{system_record['turns']:,} labelled turns of {report.source}")
    console.print(heading, "", _build_summary_table(system_names, records), "")
    if difference := report.compare_systems():
        comparison = " minus ".join(system_names)
        jga_difference = _format_metric(difference, "jga")
        console.print(render_text(f"{comparison}: {jga_difference} JGA, p = {difference['p']}"), "")
    if "jga" in system_record:
        console.print(_build_breakdown_columns(system_names, records), "")
    if system_record["confusions"]:
        console.print(_build_confusion_table(system_record["confusions"], system_names), "")
    for record in records:
        console.print(render_text(record["signature"], "dim"), soft_wrap=True)


def _build_summary_table(system_names: Sequence[str], records: Sequence[Record]) -> Table:
    summary_table = create_numeric_table("", *system_names)
    for key, title in SUMMARY_METRIC_TITLES.items():
        if any(key in record for record in records):
            cells = [render_text(_format_metric(record, key), "bold") for record in records]
            summary_table.add_row(title, *cells)
    missing_counts = [f"{record['missing_turns']:,}" for record in records]
    summary_table.add_row("missing turns", *missing_counts)
    return summary_table


def _format_metric(record: Record, key: str) -> str:
    """Format the metric `key` of `record`, with its confidence interval if it has one."""
    if key not in record:
        return "-"
    if f"{key}_interval" not in record:
        return f"{record[key]:.2f}"
    lower_bound, upper_bound = record[f"{key}_interval"]
    return f"{record[key]:.2f} ({lower_bound:.1f} to {upper_bound:.1f})"


def _build_breakdown_columns(system_names: Sequence[str], records: Sequence[Record]) -> Columns:
    """Lay out the long table of slots beside the other breakdowns."""
    headers = system_names if len(system_names) > 1 else ["accuracy"]
    tables = {
        breakdown: _build_breakdown_table(breakdown, headers, records) for breakdown in Breakdown
    }
    slot_table = tables.pop(Breakdown.SLOT)
    grid = Table.grid(padding=(1, 0))
    for breakdown_table in tables.values():
        grid.add_row(breakdown_table)
    return Columns([slot_table, grid], padding=(0, 4))


def _build_breakdown_table(
    breakdown: Breakdown, headers: Sequence[str], records: Sequence[Record]
) -> Table:
    breakdown_table = create_numeric_table(breakdown.title, *headers, "of")
    for row in iter_breakdown_rows(records, breakdown):
        cells = ["-" if percent is None else f"{percent:.1f}" for percent in row.percentages]
        breakdown_table.add_row(
            render_text(row.group), *cells, render_text(row.formatted_counts, "dim")
        )
    return breakdown_table


def _build_confusion_table(confusions: Sequence[Record], system_names: Sequence[str]) -> Table:
    prediction_header = system_names[0] if len(system_names) > 1 else "predicted"
    confusion_table = create_table(
        "most frequent errors", "label", prediction_header, "count", "example"
    )
    for confusion in confusions:
        confusion_table.add_row(
            render_text(f"{confusion['domain']} {confusion['slot']}"),
            render_text(format_value(confusion["label"])),
            render_text(format_value(confusion["predicted"])),
            str(confusion["count"]),
            render_text(confusion["dialogues"][0]),
        )
    return confusion_table
