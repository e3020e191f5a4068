"""The manual's example table of studios, and constraints for searching a table."""

from tests.support.paths import REPOSITORY_ROOT
from tod_cli.core.slot_value import SlotValue
from tod_cli.schema_inference.create_domain import create_domain

STUDIOS_PATH = REPOSITORY_ROOT / "docs" / "studios.csv"


def create_studio_domain(parent_directory):
    """Create the studio domain in `parent_directory`, and return its directory."""
    create_domain(parent_directory / "studios", [STUDIOS_PATH])
    return parent_directory / "studios"


def parse_constraints(**serialized_values):
    """Return the typed constraints that `serialized_values` denote, by slot name."""
    return {name: SlotValue.parse(text) for name, text in serialized_values.items()}
