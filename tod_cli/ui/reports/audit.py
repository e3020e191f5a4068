"""The table of suspected label errors that `tod audit` prints."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from tod_cli.annotation.audit import AuditFinding
from tod_cli.ui.tables import create_table, render_text


def show_findings(console: Console, findings: Sequence[AuditFinding]) -> None:
    """Print `findings` to `console`, each with its utterance and its issues."""
    findings_table = create_table("score", "dialogue", "turn", "utterance and label issues")
    for finding in findings:
        issue_lines = [render_text(issue, "yellow") for issue in finding.issues]
        findings_table.add_row(
            f"{finding.score:.2f}",
            render_text(finding.dialogue_id),
            str(finding.turn_index),
            Text("\n").join([render_text(finding.user_utterance), *issue_lines]),
        )
    console.print(findings_table)
