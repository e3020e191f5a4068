"""Rule-based repair of crowdsourced belief state labels, for training and for the audit.

In MultiWOZ 2.1 a value is often labeled several turns late or never, an accepted entity is often
missing, and values disappear or are copied from the system response. A model learns this noise.
"""

import logging
from dataclasses import replace

from tod_cli.core.belief_state import State
from tod_cli.core.dialogue import Dialogue
from tod_cli.data.preprocessing.gazetteer import Gazetteer
from tod_cli.data.preprocessing.label_alignment import EditAligner
from tod_cli.data.preprocessing.label_evidence import DialogueEvidence
from tod_cli.data.preprocessing.missing_labels import (
    find_accepted_entity,
    find_dontcare_slots,
    find_unlabeled_values,
)

logger = logging.getLogger(__name__)


def repair_labels(dialogue: Dialogue, gazetteer: Gazetteer) -> Dialogue:
    """Move or drop the misplaced labels of `dialogue`, and add the missing ones.

    `dialogue` must have active domains, and values that are normalized to the tables of
    `gazetteer`. It is returned unchanged if any turn is unlabeled.
    """
    if any(turn.state is None for turn in dialogue.turns):
        logger.debug("Dialogue %s has an unlabeled turn and is not repaired", dialogue.id)
        return dialogue
    evidence = DialogueEvidence(dialogue, gazetteer)
    state = State()
    turns = []
    for turn_index, aligned_updates in enumerate(EditAligner(evidence).align_edits()):
        # On a conflict the right operand wins, so a corpus label overrides an inferred one.
        updates = find_dontcare_slots(evidence, turn_index, state)
        updates |= find_unlabeled_values(evidence, turn_index, state, aligned_updates)
        updates |= aligned_updates
        updates = find_accepted_entity(evidence, turn_index, state, updates) | updates
        state = state.with_values(updates)
        turns.append(replace(dialogue.turns[turn_index], state=state))
    return replace(dialogue, turns=tuple(turns))
