"""`metrics.jsonl`: one JSON object for each logged training step and each validation."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jsonlines

from tod_cli.storage.atomic_write import write_atomically

METRICS_FILE = "metrics.jsonl"


@dataclass(frozen=True, slots=True)
class MetricsLog:
    """The records of one training `stage`, in a file that all stages share."""

    path: Path
    stage: str

    def append_record(self, event: str, step: int, **metrics: Any) -> None:
        """Append the `metrics` of `event` at `step`, and flush them."""
        with jsonlines.open(self.path, "a") as writer:
            writer.write({"event": event, "stage": self.stage, "step": step, **metrics})

    def discard_after(self, step: int) -> None:
        """Remove this stage's records after `step`, and any line that a crash left incomplete."""
        if not self.path.exists():
            return
        with jsonlines.Reader(self.path.read_bytes().splitlines()) as reader:
            records = list(reader.iter(type=dict, skip_invalid=True))
        with (
            write_atomically(self.path) as temporary_path,
            jsonlines.open(temporary_path, "w") as writer,
        ):
            for record in records:
                if record.get("stage") != self.stage or record.get("step", 0) <= step:
                    writer.write(record)
