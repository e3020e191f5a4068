"""The time and memory of the commands that only read and write files."""

import itertools
import json
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Annotated

import typer

from tests.benchmarks import timing
from tests.benchmarks.commands import TOD_COMMAND
from tests.benchmarks.reporting import Results, run_measurements
from tod_cli.api import read_corpus, write_dialogues

OFFICIAL_DATA_MB = 374  # the size of MultiWOZ 2.1's data.json

# It imports the reader's own module, because `tod_cli.api` also loads the inference libraries.
READER_SOURCE = f"""
import sys
from {read_corpus.__module__} import read_corpus
for dialogue in read_corpus(sys.argv[1]):
    pass
"""


def run_benchmark(
    multiwoz_zip: Path,
    predictions: Path,
    dialogue_count: Annotated[int, typer.Option(help="Read this many, then 10x.")] = 10_000,
    import_mb: Annotated[float, typer.Option(help="Minimum size to import.")] = OFFICIAL_DATA_MB,
    repeat_count: Annotated[int, typer.Option(min=1, help="Runs of `tod eval`.")] = 5,
) -> Results:
    """Measure scoring `predictions`, reading JSONL, and importing the data of `multiwoz_zip`."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        with zipfile.ZipFile(multiwoz_zip) as archive:
            archive.extractall(directory / "extracted")
        data_paths = directory.glob("extracted/*/data.json")
        data_path = next(path for path in data_paths if path.parent.name != "__MACOSX")
        measurements = {
            "scoring": lambda: _measure_scoring(multiwoz_zip, predictions, data_path, repeat_count),
            "reading": lambda: _measure_reading(multiwoz_zip, directory, dialogue_count),
            "importing": lambda: _measure_importing(data_path, directory / "imported", import_mb),
        }
        return run_measurements(measurements, None)


def _measure_scoring(
    multiwoz_zip: Path, predictions: Path, data_path: Path, repeat_count: int
) -> Results:
    json_seconds = 0.0
    for path in (data_path, predictions):
        json_seconds += timing.time_call(json.loads, path.read_bytes())
    command = [*TOD_COMMAND, "eval", multiwoz_zip, "--predictions", predictions]
    seconds = timing.time_process(*command, repeat_count=repeat_count)
    return {"seconds": seconds, "json_load_seconds": json_seconds}


def _measure_reading(multiwoz_zip: Path, directory: Path, dialogue_count: int) -> Results:
    path = directory / "dialogues.jsonl"
    write_dialogues(path, read_corpus(multiwoz_zip, "dev"))
    lines = path.read_bytes().splitlines(keepends=True)
    results = {}
    for count in (dialogue_count, 10 * dialogue_count):
        with path.open("wb") as file:
            file.writelines(itertools.islice(itertools.cycle(lines), count))
        usage = timing.measure_process(sys.executable, "-c", READER_SOURCE, path)
        results[str(count)] = usage._asdict()
    return results


def _measure_importing(data_path: Path, output_directory: Path, min_size_mb: float) -> Results:
    _enlarge_data_file(data_path, min_size_mb * 1e6)
    command = [*TOD_COMMAND, "data", "import", data_path.parent, "-o", output_directory]
    usage = timing.measure_process(*command)
    return {"input_mb": data_path.stat().st_size / 1e6, **usage._asdict()}


def _enlarge_data_file(data_path: Path, min_byte_count: float) -> None:
    """Indent `data_path` and repeat its dialogues until it has `min_byte_count` bytes."""
    records = json.loads(data_path.read_bytes())
    byte_count = 0
    with data_path.open("w", encoding="utf-8") as file:
        for index, (dialogue_id, record) in enumerate(itertools.cycle(records.items())):
            is_repeat = index >= len(records)
            if is_repeat and byte_count >= min_byte_count:
                break
            key = f"{index}{dialogue_id}" if is_repeat else dialogue_id
            entry = json.dumps({key: record}, indent=4)[1:-1]
            separator = "," if index else "{"
            byte_count += file.write(separator + entry)
        file.write("}")
