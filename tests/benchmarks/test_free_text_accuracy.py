"""An accuracy gate on the default model, from the conversations of the `free_text` benchmark."""

from datetime import date

import pytest

from tests.benchmarks.accuracy.free_text import DEFAULT_CASES_PATH, find_first_error, read_cases
from tod_cli.dialogue.batch_runner import BatchDialogueRunner
from tod_cli.inference.loading import load_model
from tod_cli.inference.model_directory import DOMAIN_DIRECTORY, ModelDirectory, resolve_model_path
from tod_cli.kb.knowledge_base import KnowledgeBase

CONVERSATION_COUNT = 116
# The model passes 103. The margin of 2 allows for int8 kernels, which differ between processors.
MIN_PASSED_COUNT = 101


@pytest.mark.shipped_model
def test_default_model_passes_free_text_conversations():
    kb = KnowledgeBase.open(resolve_model_path("default") / DOMAIN_DIRECTORY)
    model = load_model(ModelDirectory.open("default"), kb, batch_mode=True)
    dialogues = read_cases(DEFAULT_CASES_PATH, kb.schema)
    errors = []
    # The cases have no system turns, so each batched turn sees the model's own previous response.
    for dialogue, results in BatchDialogueRunner(model, date(2027, 3, 1)).run(dialogues):
        error = find_first_error(
            dialogue, [result.dialogue_state.belief_state for result in results]
        )
        if error:
            errors.append(error)
    assert len(dialogues) == CONVERSATION_COUNT
    assert len(dialogues) - len(errors) >= MIN_PASSED_COUNT, "\n".join(errors)
