"""Checks that an output path is writable, and that writing it destroys none of a user's work."""

import os
from pathlib import Path

from tod_cli.core.errors import TodError
from tod_cli.storage.atomic_write import remove_stale_temporaries, remove_stale_temporaries_in

_ANNOTATION_MARKER = b'"annotation":{"source":'
_MARKER_SEARCH_BYTES = 1 << 20


def check_output_file(
    output: Path, *inputs: Path | None, annotating: bool = False, saving_chat: bool = False
) -> None:
    """Refuse an `output` that is one of `inputs`, holds a user's work, or is not writable.

    `annotating` and `saving_chat` mean that the caller preserves the annotations or the saved
    chats in `output`.
    """
    for input_path in filter(None, inputs):
        _check_not_input(output, input_path)
    if output.is_file() and not annotating:
        _check_no_annotations(output)
        if not saving_chat:
            _check_no_saved_chat(output)
    _check_writable(output)
    remove_stale_temporaries(output.resolve())


def check_output_directory(output: Path) -> None:
    """Refuse an `output` that exists, unless it is an empty directory."""
    remove_stale_temporaries(output.resolve())
    remove_stale_temporaries_in(output)
    if output.exists() and (output.is_file() or any(output.iterdir())):
        raise TodError(f"{output} exists already. Give -o a new or empty directory.")


def _check_not_input(output: Path, input_path: Path) -> None:
    if not (output.exists() and input_path.exists()):
        return
    is_inside = input_path.is_dir() and output.resolve().is_relative_to(input_path.resolve())
    if is_inside or output.samefile(input_path):
        raise TodError(f"{output} is an input, and would be lost. Give another name.")


def _check_writable(output: Path) -> None:
    ancestor = next(parent for parent in output.resolve().parents if parent.exists())
    if output.is_dir() or not ancestor.is_dir():
        raise TodError(f"Cannot write a file at {output}. Give the path of a file, in a directory.")
    if not all(os.access(path, os.W_OK) for path in (output, ancestor) if path.exists()):
        raise TodError(f"{output} is read-only. Change its permissions, or give another name.")


def _check_no_annotations(output: Path) -> None:
    with output.open("rb") as file:
        prefix = file.read(_MARKER_SEARCH_BYTES)
    if _ANNOTATION_MARKER in b"".join(prefix.split()):
        raise TodError(f"{output} holds annotations, which would be lost. Give another name.")


def _check_no_saved_chat(output: Path) -> None:
    from tod_cli.storage.saved_chats import has_saved_chat

    if has_saved_chat(output):
        raise TodError(f"{output} holds saved chats, which would be lost. Give another name.")
