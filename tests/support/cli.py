"""Run the command line, and read and write the JSONL that it exchanges."""

import json
import subprocess
import sys

CLI_COMMAND = [sys.executable, "-m", "tod_cli"]


def run_cli(*arguments, stdin=""):
    """Run `tod` with `arguments` in a subprocess, and return the completed process."""
    command = [*CLI_COMMAND, *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8", timeout=240)


def write_json_lines(path, records):
    """Write `records` to `path`, one a line, and return `path`."""
    path.write_text("".join(json.dumps(record) + "\n" for record in records), "utf-8")
    return path


def parse_json_lines(text):
    """Parse each line of `text` as JSON."""
    return [json.loads(line) for line in text.splitlines()]
