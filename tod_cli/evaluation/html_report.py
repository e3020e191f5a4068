"""The report of `tod eval --report`: one HTML page, which needs no network and runs no script."""

from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from tod_cli.evaluation.metrics.dst import Breakdown
from tod_cli.evaluation.report import (
    MAX_ERROR_TURN_COUNT,
    SUMMARY_METRIC_TITLES,
    Report,
    iter_breakdown_rows,
)
from tod_cli.storage.atomic_write import write_atomically


def write_html_report(path: Path, report: Report) -> None:
    """Render `report` as HTML, escaping all dialogue text, and write it to `path`."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    template_source = files(__package__).joinpath("report.html.j2").read_text(encoding="utf-8")
    html = environment.from_string(template_source).render(
        report=report,
        records=[scores.to_dict() for scores in report.scores],
        metric_titles=SUMMARY_METRIC_TITLES,
        breakdowns=list(Breakdown),
        iter_breakdown_rows=iter_breakdown_rows,
        max_error_turn_count=MAX_ERROR_TURN_COUNT,
    )
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(html, encoding="utf-8")
