"""The HTML and terminal forms of an evaluation report."""

import pytest
from rich.console import Console

from tests.support.labeled_dialogue import build_labeled_turn, score_corpus
from tod_cli.evaluation.html_report import write_html_report
from tod_cli.evaluation.metrics.dst import Breakdown
from tod_cli.evaluation.report import iter_breakdown_rows
from tod_cli.ui.reports.metrics import show_report


@pytest.fixture
def comparison_report(create_context, tmp_path):
    return score_corpus(create_context(), against=str(tmp_path / "d.jsonl"))


def test_iter_breakdown_rows_keeps_each_denominator():
    system_slots = {"area": {"accuracy": 50, "of": 4}}
    baseline_slots = {"area": {"accuracy": 50, "of": 6}, "food": {"accuracy": 0, "of": 1}}
    records = [{"by_slot": system_slots}, {"by_slot": baseline_slots}]
    expected_rows = [("area", [50, 50], "4 / 6"), ("food", [None, 0], "1")]
    assert list(iter_breakdown_rows(records, Breakdown.SLOT)) == expected_rows


def test_write_html_report_escapes_dialogue_text(create_context, tmp_path):
    context = create_context([build_labeled_turn("<script>x</script>", area="<b>")])
    write_html_report(tmp_path / "report.html", score_corpus(context))
    html = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;x" in html
    assert "<script" not in html
    assert "<b>" not in html


def test_write_html_report_renders_every_section(comparison_report, tmp_path):
    write_html_report(tmp_path / "report.html", comparison_report)
    html = (tmp_path / "report.html").read_text()
    assert "-75.0 JGA" in html
    assert html.count("<h2>Accuracy by") == len(Breakdown)
    assert "<td>restaurant area<td>north<td>south" in html
    assert "restaurant area: south, not north (carried over)" in html


def test_show_report_prints_every_section(comparison_report):
    console = Console(width=120)
    with console.capture() as capture:
        show_report(console, comparison_report)
    output = " ".join(capture.get().split())
    assert "default minus d.jsonl: -75.00" in output
    assert "restaurant area 33.3 100.0 3" in output
    assert "restaurant area north south 1 D1.json" in output
