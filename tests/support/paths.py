"""Locations of the repository's test inputs."""

from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[2]
SAMPLES_DIRECTORY = REPOSITORY_ROOT / "sample_dialogues"
DOMAIN_DIRECTORY = REPOSITORY_ROOT / "tests" / "fixtures" / "domain"
GOLDEN_DIRECTORY = REPOSITORY_ROOT / "tests" / "fixtures" / "golden"
