"""Fixtures for chatting in an editable copy of the studio domain."""

import pytest

from tests.support.studios import create_studio_domain
from tod_cli.kb.backend_loader import connect_backend
from tod_cli.kb.knowledge_base import KnowledgeBase


@pytest.fixture
def studio_directory(tmp_path):
    return create_studio_domain(tmp_path)


@pytest.fixture
def open_studio_chat(studio_directory, open_chat):
    """Return a function that applies (old text, new text) edits to the schema and opens a chat."""

    def open_edited_domain(*schema_edits, backend_source=""):
        schema_path = studio_directory / "schema.toml"
        schema_text = schema_path.read_text("utf-8")
        for old_text, new_text in schema_edits:
            schema_text = schema_text.replace(old_text, new_text)
        schema_path.write_text(schema_text, "utf-8")
        (studio_directory / "backend.py").write_text(backend_source)
        kb = KnowledgeBase.open(studio_directory)
        booking_callbacks = connect_backend(kb, studio_directory) if backend_source else None
        return open_chat(kb, booking_callbacks=booking_callbacks)

    return open_edited_domain
