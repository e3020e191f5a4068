"""Decoding of text files."""

import pytest

from tod_cli.core.errors import TodError
from tod_cli.storage.encoding import decode_bytes


@pytest.mark.parametrize("encoding", ["cp1251", "utf-16", "utf-8-sig", "shift_jis"])
def test_decode_bytes_uses_named_codec(encoding):
    assert decode_bytes("привет".encode(encoding), "log.csv", encoding) == "привет"


@pytest.mark.parametrize("encoding", ["klingon", "base64", "", "utf-8"])
def test_decode_bytes_names_encoding_option_in_errors(encoding):
    with pytest.raises(TodError, match=r"log\.csv.*--encoding"):
        decode_bytes(b"caf\xe9", "log.csv", encoding)
