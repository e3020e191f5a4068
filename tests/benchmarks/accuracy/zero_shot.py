"""Zero-shot JGA on the services of SGD's dev split."""

import statistics
import tempfile
from pathlib import Path

from tests.benchmarks.accuracy import sgd_layout
from tests.benchmarks.accuracy.sgd import create_service_domain, score_dialogues
from tests.benchmarks.reporting import Results, log_progress


def run_benchmark(sgd_dev: Path, model: str = "default") -> Results:
    """Score `model`, with no training, on each service of `sgd_dev` and on multi-service dialogues.

    SGD_DEV is the official dev directory, or a zip or directory with a subdirectory for each
    service. A service's domain is what `tod init table.csv --schema service.json` writes. The
    multi-service dialogues share one domain directory of all services, with no tables.
    """
    services = {}
    multi_service = None
    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = Path(temporary_directory)
        root = sgd_layout.prepare_services(sgd_dev, work_directory)
        domain_root = work_directory / "domains"
        for schema_path in sorted(root.glob(f"*/{sgd_layout.SERVICE_SCHEMA_FILE}")):
            dialogue_path = schema_path.with_name(sgd_layout.SERVICE_DIALOGUE_FILE)
            scores = _score_directory(schema_path, dialogue_path, model, domain_root)
            services[schema_path.parent.name] = scores
        schema_path = root / sgd_layout.MULTI_SERVICE_DIRECTORY / sgd_layout.SCHEMA_FILE
        if schema_path.exists():
            dialogue_path = schema_path.with_name(sgd_layout.MULTI_SERVICE_DIALOGUE_FILE)
            multi_service = _score_directory(schema_path, dialogue_path, model, domain_root)
    mean_jga = statistics.mean(scores["jga"] for scores in services.values())
    return {"mean_jga": round(mean_jga, 2), "services": services, "multi_service": multi_service}


def _score_directory(
    schema_path: Path, dialogue_path: Path, model: str, domain_root: Path
) -> Results:
    name = schema_path.parent.name
    table_path = schema_path.with_name(sgd_layout.TABLE_FILE)
    create_service_domain(domain_root / name, schema_path, table_path)
    scores = score_dialogues(dialogue_path, model, domain_root / name)
    log_progress(f"{name}: JGA {scores['jga']:.1f} on {scores['turns']:,} turns")
    return scores
