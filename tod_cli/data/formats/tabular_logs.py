"""Chat logs with one message or one turn a row: CSV, TSV and workbooks."""

import logging
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from tod_cli.core.dialogue import Dialogue
from tod_cli.core.errors import TodError
from tod_cli.data.archive import CorpusFile
from tod_cli.data.log_options import LogOptions
from tod_cli.data.logs.assembly import LogAssembler
from tod_cli.data.logs.columns import check_column_options, find_columns, find_turn_columns
from tod_cli.data.logs.timestamps import TimestampParser
from tod_cli.storage.spreadsheet import Sheet

logger = logging.getLogger(__name__)

type Rows = list[tuple[int, dict[str, str]]]  # the cells by column name, with a line number


def read_log_rows(file: CorpusFile, options: LogOptions) -> Rows | None:
    """Return the rows of `file`, or None unless it has the columns of a message or a turn."""
    if not file.is_zipped:
        return _read_rows(file.path, options)
    with TemporaryDirectory() as directory:
        extracted = Path(directory, "log").with_suffix(file.name.suffix)
        extracted.write_bytes(file.read())
        try:
            return _read_rows(extracted, options)
        except TodError as error:
            raise TodError(str(error).replace(str(extracted), str(file))) from error


def parse_log_rows(rows: Rows, file: CorpusFile, options: LogOptions) -> Iterator[Dialogue]:
    """Yield the dialogues in the `rows` of `file`."""
    if not rows:
        return
    names = list(rows[0][1])
    columns = find_columns(names, options)
    turn_columns = find_turn_columns(names, options)
    timestamps = TimestampParser(
        options.date_order, lambda: (columns.get_timestamp(row) for _, row in rows)
    )
    assembler = LogAssembler(options, timestamps)
    file_name = str(file)
    required_names = turn_columns or (columns.text or "", columns.speakers[0])
    messages = []
    for line_number, row in rows:
        if all(row[name] == name for name in required_names):
            continue  # a repeated header
        location = f"{file_name}, line {line_number}"
        if turn_columns:
            messages.append(assembler.create_turn_message(row, *turn_columns, location))
        else:
            messages.append(assembler.create_message(row, columns, location))
    yield from assembler.split_dialogues(messages, f"{file.name.stem}-1", file)


def _read_rows(path: Path, options: LogOptions) -> Rows | None:
    def score_header(cells: list[str]) -> int:
        columns = find_columns([cell[:100] for cell in cells], options)
        return sum(map(bool, (columns.speakers, columns.text, columns.dialogue)))

    sheet = Sheet(path, score_header, encoding=options.encoding)
    names = _name_columns(sheet.header)
    if not (find_columns(names, options).is_complete or find_turn_columns(names, options)):
        if len(names) > 1 and score_header(names):
            check_column_options(names, options, path)
        return None
    check_column_options(names, options, path)
    if any(sheet.open_worksheet(page).header for page in range(1, len(sheet.worksheet_names))):
        raise TodError(f"{path} has several sheets. Save the log's as a file of its own.")
    hidden_sheets = [f'the hidden sheet "{name}"' for name in sheet.hidden_worksheet_names]
    for description in [*hidden_sheets, *sheet.describe_hidden_cells()]:
        logger.warning("%s: left out %s.", path, description)
    return list(sheet.iter_rows(names))


def _name_columns(header: list[str]) -> list[str]:
    """Return unique column names. Blank cells at the end of `header` stay unnamed."""
    width = max((number for number, cell in enumerate(header, start=1) if cell), default=0)
    names: dict[str, None] = {}
    for number, cell in enumerate(header[:width], start=1):
        is_usable = cell and cell not in names
        names[cell if is_usable else f"{cell} column {number}".strip()] = None
    return [*names, *header[width:]]
