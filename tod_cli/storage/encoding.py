"""Decoding of text files."""

from tod_cli.core.errors import TodError


def decode_bytes(data: bytes, source_location: object, encoding: str | None = None) -> str:
    """Decode `data` with the codec `encoding`, and name `source_location` in errors.

    Without `encoding`, ftfy reads UTF-8 and UTF-16 with a byte order mark, and takes any other
    bytes as Windows-1252 (as Mac Roman if lines end in a bare carriage return).
    """
    from ftfy import guess_bytes

    try:
        text = guess_bytes(data)[0] if encoding is None else data.decode(encoding)
    except UnicodeDecodeError as error:
        raise TodError(
            f"{source_location}, byte {error.start}: not text in {encoding or error.encoding}. "
            "Save it as UTF-8, or name its encoding with --encoding."
        ) from error
    except (LookupError, ValueError) as error:
        raise TodError(
            f'{source_location}: "{encoding}" is not a text encoding. '
            "Give --encoding a codec name such as utf-8, cp1251 or shift_jis."
        ) from error
    return text.removeprefix("\ufeff")
