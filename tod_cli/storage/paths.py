"""Locations of the user's data and of the files that are bundled with the package."""

import os
from pathlib import Path

from tod_cli.storage.permissions import PRIVATE_DIRECTORY_MODE

DEFAULT_ANNOTATIONS_PATH = Path("annotations.jsonl")


def get_data_directory(*, create: bool = True) -> Path:
    """Return the per-user directory of bookings, input history and recent chats.

    `TOD_HOME` overrides the platform's default. With `create`, a missing directory is created.
    """
    from platformdirs import user_data_path

    directory = Path(os.environ.get("TOD_HOME") or user_data_path("tod", appauthor=False))
    if create:
        directory.mkdir(mode=PRIVATE_DIRECTORY_MODE, parents=True, exist_ok=True)
    return directory


def get_bundled_path(directory_name: str) -> Path:
    """Return `directory_name` inside the installed package, or beside it in a source checkout."""
    package_directory = Path(__file__).parent.parent
    if (package_directory / directory_name).is_dir():
        return package_directory / directory_name
    return package_directory.parent / directory_name


def get_manual_path(page: str) -> Path:
    """Return the path of the manual's `page`, which is named without its extension."""
    return get_bundled_path("docs") / f"{page}.md"
