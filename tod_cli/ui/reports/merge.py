"""The inter-annotator agreement that `tod data merge` reports."""

from rich.console import Console

from tod_cli.annotation.agreement import KappaMethod
from tod_cli.annotation.merge import MergeResult
from tod_cli.ui.tables import create_numeric_table, render_text

_KAPPA_HEADERS: dict[KappaMethod, str] = {
    "cohen": "Cohen's kappa",
    "pooled_pairwise": "pooled pairwise kappa",
}


def show_merge(console: Console, result: MergeResult) -> None:
    """Print the agreement on each slot in `result` to `console`."""
    kappa_header = _KAPPA_HEADERS[result.agreement.kappa_method]
    agreement_table = create_numeric_table(
        "slot", kappa_header, "agreeing pairs", "pairs that set it"
    )
    for agreement in result.agreement.compute_agreements():
        agreement_table.add_row(
            render_text(" ".join(agreement.key)),
            "-" if agreement.kappa is None else f"{agreement.kappa:.2f}",
            f"{agreement.agreed_count:,}",
            f"{agreement.pair_count:,}",
        )
    if agreement_table.row_count:
        console.print(agreement_table, "")
