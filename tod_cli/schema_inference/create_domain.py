"""Writing a new domain directory."""

import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tod_cli.core.errors import TodError
from tod_cli.core.inflection import join_with_conjunction
from tod_cli.core.schema import Schema
from tod_cli.core.text_normalization import normalize_alphanumeric
from tod_cli.data.archive import CorpusFile
from tod_cli.data.formats.sgd import Service, is_multiwoz, read_services
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.kb.schema_writer import format_schema
from tod_cli.schema_inference.booking_rules import describe_capacity, describe_unparsed_hours
from tod_cli.schema_inference.column_types import Column, infer_columns
from tod_cli.schema_inference.sgd_services import draft_service
from tod_cli.schema_inference.slot_roles import DomainDraft, draft_domain
from tod_cli.schema_inference.slot_specs import parse_slot_specs
from tod_cli.schema_inference.source_table import describe_empty_column
from tod_cli.schema_inference.table_readers import read_sources
from tod_cli.schema_inference.timestamps import split_start_timestamp, split_time_ranges
from tod_cli.storage.atomic_write import write_atomically
from tod_cli.storage.output_guards import check_output_directory

SCHEMA_COMMENT = """\
Edit this and the tables freely: the next run sees it. docs/domains.md in tod explains every key.
role:      "search" by it (the default), "tell" it on request, or ask for it to "book"
words:     what people call it; replies use the first
synonyms:  other ways to say a value, as in { centre = ["downtown"] }
bounds:    lets people say "under 50" and "at least 2"
required:  no row is offered until this is known
filter:    only rows with these cells are offered, as in { status = "Free" }
capacity:  a column, a number or "unlimited"; without it, one booking holds a whole row"""

_GENERIC_TABLE_NAMES = {"table", "data", "export", "sheet", "sheet1", "book1", "rows", "items"}

logger = logging.getLogger(__name__)


def create_domain(
    output_directory: Path,
    table_paths: Sequence[Path] = (),
    services_path: Path | None = None,
    slot_specs: Sequence[str] = (),
    booking_slot_names: Sequence[str] | None = None,
    date_order: str = "",
    encoding: str | None = None,
    log_message: Callable[[str], None] = logger.info,
) -> KnowledgeBase:
    """Write a domain directory to `output_directory`, and return its knowledge base.

    Its domains come from `table_paths`, the SGD schema at `services_path`, and `slot_specs`.
    `booking_slot_names` and `date_order` override what is inferred, and `encoding` is the codec
    of text tables. `log_message` receives a sentence on each omission, filter and booking rule.
    """
    check_output_directory(output_directory)
    if services_path and booking_slot_names is not None:
        raise TodError("With --schema, its intents say what a booking needs. Leave out --book.")
    default_name = output_directory.resolve().name
    tables = []
    for path in table_paths:
        for source in read_sources(path, encoding, log_message):
            name = default_name if _is_generic_name(source.name) else source.name
            cells = source.cells
            if not services_path:
                cells = split_time_ranges(split_start_timestamp(cells))
            tables.append((name, infer_columns(cells, date_order, log_message)))
    if services_path:
        drafts = _draft_services(services_path, [columns for _, columns in tables])
    else:
        drafts = [draft_domain(name, columns, booking_slot_names) for name, columns in tables]
    drafts += map(DomainDraft, parse_slot_specs(slot_specs, default_name))
    rows = {draft.domain.name: draft.rows for draft in drafts if draft.rows}
    kb = KnowledgeBase.from_rows(format_schema(_build_schema(drafts), SCHEMA_COMMENT), rows)
    with write_atomically(output_directory) as temporary_directory:
        kb.write(temporary_directory)
    # The drafts of `tables` come first, and the other drafts have no rows to describe.
    for draft, (_, columns) in zip(drafts, tables, strict=False):
        for message in _describe_draft(draft, columns):
            log_message(message)
    return kb


def _describe_draft(draft: DomainDraft, columns: Sequence[Column]) -> Iterator[str]:
    """Yield a sentence on each of `columns` that `draft` omits, and on its filters and rules."""
    domain = draft.domain
    for column in columns:
        if column.header in draft.source_headers:
            continue
        if column.distinct_values:
            yield f'{domain.name}: left out the column "{column.header}", which matches no slot.'
        else:
            yield describe_empty_column(domain.name, column.header)
    for row_filter in draft.row_filters:
        yield row_filter.describe(domain.name)
    yield from filter(None, (describe_capacity(domain), describe_unparsed_hours(domain, columns)))


def _is_generic_name(name: str) -> bool:
    return normalize_alphanumeric(name) in _GENERIC_TABLE_NAMES or not any(
        map(str.isalpha, normalize_alphanumeric(name))
    )


def _draft_services(path: Path, tables: Sequence[Sequence[Column]]) -> list[DomainDraft]:
    """Return a domain for each of `tables`, or with none, for each service in `path`."""
    services = read_services([CorpusFile.from_path(path)])
    if not services or any(map(is_multiwoz, services)):
        raise TodError(f"{path} has no service of its own. For MultiWOZ, use `tod data import`.")
    if not tables:
        return [draft_service(service, ()) for service in services]
    return [draft_service(_select_service(services, columns), columns) for columns in tables]


def _select_service(services: Sequence[Service], columns: Sequence[Column]) -> Service:
    """Return the one of `services` that has a slot for the most `columns`."""
    headers = {
        normalize_alphanumeric(column.header) for column in columns if column.distinct_values
    }
    return max(
        services,
        key=lambda service: sum(
            normalize_alphanumeric(slot.name) in headers for slot in service.slots
        ),
    )


def _build_schema(drafts: Sequence[DomainDraft]) -> Schema:
    if not drafts:
        raise TodError("Give a TABLE, --schema or --slots to make the domain from.")
    domains = {draft.domain.name: draft.domain for draft in drafts}
    if len(domains) < len(drafts):
        raise TodError("Two tables would make domains of one name. Rename one of the files.")
    plural_nouns = [domain.get_noun(2) for domain in domains.values()]
    about = f"I can help with {join_with_conjunction(plural_nouns)}."
    return Schema(domains, about=about, example=_build_example(drafts[0]))


def _build_example(draft: DomainDraft) -> str:
    """Return a user utterance that finds the first available row of `draft`."""
    rows = draft.rows
    for row_filter in draft.row_filters:
        rows = [row for row in rows if row[row_filter.slot_name] in row_filter.values]
    if not rows:
        return ""
    request = f"show me {draft.domain.get_noun(2)}"
    slots = draft.domain.informable_slots
    slot = next((slot for slot in slots if slot.type in ("category", "place")), None)
    if slot is None or not rows[0][slot.name]:
        return request
    phrase = slot.phrase or f"with {slot.label} {{}}"
    return f"{request} {phrase.replace('{}', rows[0][slot.name])}"
