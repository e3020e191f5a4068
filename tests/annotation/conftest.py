from functools import partial

import pytest

from tests.support.annotation import run_annotation


@pytest.fixture
def output_path(tmp_path):
    return tmp_path / "out.jsonl"


@pytest.fixture
def annotate_file(tmp_path, kb):
    """`run_annotation` in the test's directory, with the fixture domain."""
    return partial(run_annotation, tmp_path, kb)
