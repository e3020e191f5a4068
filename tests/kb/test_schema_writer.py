"""Writing `schema.toml`."""

from msgspec.structs import replace

from tod_cli.core.schema import SCHEMA_FORMAT_VERSION, Domain, Schema, Slot
from tod_cli.kb.schema_io import parse_schema
from tod_cli.kb.schema_writer import format_schema


def test_format_schema_round_trips(kb):
    schema = replace(kb.schema, format=SCHEMA_FORMAT_VERSION)
    assert parse_schema(format_schema(schema, "")) == schema


def test_format_schema_writes_comment_and_omits_defaults():
    domain = Domain("spas", {"city": Slot("city"), "pool": Slot("pool", "yesno")})
    lines = format_schema(Schema({"spas": domain}), "Our spas").splitlines()
    assert lines[0] == "# Our spas"
    assert lines[-2:] == ["city = {}", 'pool = { type = "yesno" }']
