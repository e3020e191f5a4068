import pytest

from tests.support.cli import write_json_lines
from tests.support.fake_model import use_scripted_model
from tests.support.labeled_dialogue import LABELED_TURNS
from tests.support.paths import DOMAIN_DIRECTORY
from tod_cli.evaluation.context import EvaluationContext


@pytest.fixture
def create_context(tmp_path, monkeypatch):
    """A factory of contexts for one dialogue, `d.jsonl`, and the scripted model."""

    def create_scripted_context(turns=LABELED_TURNS, **options):
        path = write_json_lines(tmp_path / "d.jsonl", [{"id": "D1.json", "turns": turns}])
        context = EvaluationContext(path, domain=DOMAIN_DIRECTORY, **options)
        return use_scripted_model(context, monkeypatch)

    return create_scripted_context
