import random

import pytest

from tests.support.fake_model import TODAY
from tod_cli.core.belief_state import State
from tod_cli.dialogue.dialogue_state import DialogueState
from tod_cli.simulation.context import SimulatorContext
from tod_cli.simulation.user_nlg import UserNlg


@pytest.fixture
def context_factory(kb):
    def build_context(state=None, *, seed=0, focused_entity=None, **context_fields):
        rng = random.Random(seed)
        focused_entities = {}
        if focused_entity:
            focused_entities["restaurant"] = kb.tables["restaurant"].get_entity_id(focused_entity)
        belief_state = State.from_nested(state or {})
        dialogue_state = DialogueState(belief_state, focused_entities=focused_entities)
        domain = kb.schema.domains["restaurant"]
        nlg = UserNlg(kb, rng, TODAY)
        return SimulatorContext(kb, nlg, rng, domain, dialogue_state, **context_fields)

    return build_context
