"""Reading delimited text files."""

import pytest

from tod_cli.storage.spreadsheet import Sheet


def read_texts(tmp_path, content, encoding=None):
    path = tmp_path / "table.tsv"
    path.write_bytes(content.encode(encoding or "utf-8"))
    sheet = Sheet(path, len, encoding=encoding)
    return [row["text"] for _, row in sheet.iter_rows(sheet.header)]


@pytest.mark.parametrize(
    "texts",
    [
        ['"cheap please', "Which area?", 'a 32" tv'],
        ['"cheap please', "Which area?", 'make it 32"'],
        ['"cheap please', 'make it 32"'],
        ['"Yes" she said', '"no"'],
        ["fine", '"never closed'],
    ],
)
def test_sheet_keeps_literal_quotes_of_unquoted_tsv(tmp_path, texts):
    content = "id\ttext\n" + "".join(f"1\t{text}\n" for text in texts)
    assert read_texts(tmp_path, content) == texts


def test_sheet_reads_quoted_tsv(tmp_path):
    content = 'id\ttext\r\n1\t"a 32"" tv"\r\n2\t"two\nlines"\r\n3\t"a\tb"\r\n'
    assert read_texts(tmp_path, content) == ['a 32" tv', "two\nlines", "a\tb"]


def test_sheet_uses_encoding(tmp_path):
    assert read_texts(tmp_path, "id\ttext\n1\tŁódź\n", "cp1250") == ["Łódź"]
