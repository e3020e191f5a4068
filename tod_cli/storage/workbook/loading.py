"""Choosing a workbook's reader, and enforcing the size limits."""

import io
import struct
import zlib
from pathlib import Path
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

from tod_cli.core.errors import TodError
from tod_cli.storage.workbook.ods import read_ods
from tod_cli.storage.workbook.worksheet import WorkbookTooLargeError, Worksheet
from tod_cli.storage.workbook.xlsx import read_xlsx

MAX_EXPANDED_BYTES = 1_000_000_000
MAX_COMPRESSION_RATIO = 100  # spreadsheets reach about 30
MIN_RATIO_CHECK_BYTES = 20_000_000

_CORRUPT_FILE_ERRORS = (
    BadZipFile,
    EOFError,
    LookupError,
    ParseError,
    RuntimeError,  # an encrypted member, or an unsupported compression method
    ValueError,
    struct.error,
    zlib.error,
)


def load_worksheets(path: Path, data: bytes) -> list[Worksheet]:
    """Return the worksheets of `data`, the content of `path`, with merged rows filled."""
    try:
        worksheets = _read_worksheets(data)
        for worksheet in worksheets:
            worksheet.check_size()
            worksheet.fill_merged_rows()
            worksheet.check_size()
    except WorkbookTooLargeError as error:
        raise TodError(
            f"{path} {error}, the limit for a workbook. Save only the table's cells, as CSV."
        ) from error
    except _CORRUPT_FILE_ERRORS as error:
        raise TodError(
            f"{path} is not a whole workbook ({error}). Save it again, with no password."
        ) from error
    return worksheets


def _read_worksheets(data: bytes) -> list[Worksheet]:
    if not data.startswith(b"PK"):
        from tod_cli.storage.workbook.xls import read_xls

        return read_xls(data)
    with ZipFile(io.BytesIO(data)) as archive:
        byte_limit = max(MIN_RATIO_CHECK_BYTES, MAX_COMPRESSION_RATIO * len(data))
        byte_limit = min(byte_limit, MAX_EXPANDED_BYTES)
        if sum(member.file_size for member in archive.infolist()) > byte_limit:
            raise WorkbookTooLargeError(f"expands to over {byte_limit // 10**6} MB")
        if "content.xml" in archive.namelist():
            return read_ods(archive)
        if "xl/workbook.bin" not in archive.namelist():
            return read_xlsx(archive)
    from tod_cli.storage.workbook.xlsb import read_xlsb

    return read_xlsb(data)
