"""SGD's dev split as one directory for each service, converted from the official layout if needed.

SERVICE/service.json, SERVICE/dialogues.json, SERVICE/table.csv (if it has a search intent)
multi_service/schema.json, multi_service/dialogues_001.json
"""

import csv
import json
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import typer

type Record = dict[str, Any]

SERVICE_SCHEMA_FILE = "service.json"
SERVICE_DIALOGUE_FILE = "dialogues.json"
TABLE_FILE = "table.csv"
MULTI_SERVICE_DIRECTORY = "multi_service"
SCHEMA_FILE = "schema.json"
MULTI_SERVICE_DIALOGUE_FILE = "dialogues_001.json"
DIALOGUES_PER_SERVICE = 40
MULTI_SERVICE_DIALOGUE_COUNT = 60


def prepare_services(source: Path, work_directory: Path) -> Path:
    """Return the directory of the services in `source`, unpacking into `work_directory`."""
    directory = source
    if source.is_file():
        directory = work_directory / "extracted"
        with zipfile.ZipFile(source) as archive:
            archive.extractall(directory)
    schema_path = next(directory.rglob(SERVICE_SCHEMA_FILE), None)
    if schema_path:
        return schema_path.parent.parent
    if not (directory / SCHEMA_FILE).exists():
        raise typer.BadParameter(
            f"{source} has neither {SCHEMA_FILE} nor SERVICE/{SERVICE_SCHEMA_FILE}. "
            "Give SGD's dev directory, or a zip or directory of services."
        )
    output_directory = work_directory / "converted"
    convert_official_split(directory, output_directory)
    return output_directory


def convert_official_split(split_directory: Path, output_directory: Path) -> None:
    """Write evenly spaced samples of the dialogues in `split_directory` to `output_directory`."""
    services = json.loads((split_directory / SCHEMA_FILE).read_bytes())
    dialogues = []
    for path in sorted(split_directory.glob("dialogues_*.json")):
        dialogues.extend(json.loads(path.read_bytes()))
    for service in services:
        name = service["service_name"]
        single_service = [dialogue for dialogue in dialogues if dialogue["services"] == [name]]
        if single_service:
            _write_service(output_directory / name, service, single_service)
    multi_service = [dialogue for dialogue in dialogues if len(dialogue["services"]) > 1]
    if multi_service:
        directory = output_directory / MULTI_SERVICE_DIRECTORY
        sample = _sample_evenly(multi_service, MULTI_SERVICE_DIALOGUE_COUNT)
        _write_json(directory / SCHEMA_FILE, services)
        _write_json(directory / MULTI_SERVICE_DIALOGUE_FILE, sample)


def _write_service(directory: Path, service: Record, dialogues: Sequence[Record]) -> None:
    _write_json(directory / SERVICE_SCHEMA_FILE, [service])
    _write_json(directory / SERVICE_DIALOGUE_FILE, _sample_evenly(dialogues, DIALOGUES_PER_SERVICE))
    rows = _collect_search_results(service, dialogues)
    if not rows:
        return
    columns = sorted(set().union(*rows))
    with (directory / TABLE_FILE).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows(rows)


def _collect_search_results(service: Record, dialogues: Sequence[Record]) -> list[Record]:
    """Return the distinct rows that the search intents of `service` return in `dialogues`."""
    searches = {intent["name"] for intent in service["intents"] if not intent["is_transactional"]}
    frames = []
    for dialogue in dialogues:
        for turn in dialogue["turns"]:
            frames.extend(turn["frames"])
    rows = {}
    for frame in frames:
        if frame.get("service_call", {}).get("method") in searches:
            for row in frame["service_results"]:
                rows[json.dumps(row, sort_keys=True)] = row
    return [rows[key] for key in sorted(rows)]


def _sample_evenly(dialogues: Sequence[Record], max_count: int) -> Sequence[Record]:
    stride = max(len(dialogues) // max_count, 1)
    return dialogues[::stride][:max_count]


def _write_json(path: Path, records: Sequence[Record]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(records), "utf-8")
