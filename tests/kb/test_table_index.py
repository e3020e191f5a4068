"""Caching the index of a large table."""

from tests.support.studios import parse_constraints
from tod_cli.kb.knowledge_base import KnowledgeBase


def search_by_name(directory, name):
    return KnowledgeBase.open(directory).tables["studios"].search(parse_constraints(name=name))


def test_open_index_uses_cache_until_table_changes(studio_directory, data_directory, monkeypatch):
    monkeypatch.setattr("tod_cli.kb.table_index.LARGE_TABLE_ROW_COUNT", 5)
    KnowledgeBase.open(studio_directory)
    with monkeypatch.context() as patch:
        patch.setattr("tod_cli.kb.table_index.read_table", None)
        assert search_by_name(studio_directory, "ivy kiln") == (8,)
    table_path = studio_directory / "studios.csv"
    table_path.write_text(table_path.read_text("utf-8").replace("Ivy Kiln", "Oak Kiln"), "utf-8")
    assert search_by_name(studio_directory, "oak kiln") == (8,)
    assert len(list((data_directory / "tables").iterdir())) == 1
