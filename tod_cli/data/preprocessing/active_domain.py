"""The active domain of each turn, derived from its text and its labels."""

from collections import Counter
from dataclasses import replace

from tod_cli.core.belief_state import State
from tod_cli.core.dialogue import Dialogue, Turn
from tod_cli.data.preprocessing.gazetteer import Gazetteer

_ACTIVE_DOMAIN_SCORE = 3
_USER_MENTION_SCORE = 4
_FLEET_MENTION_SCORE = 12
_FIRST_LABEL_SCORE = 6
_LATER_LABEL_SCORE = 2  # low, because an edit in an earlier domain is often just a late label
_SYSTEM_MENTION_SCORE = 2


def add_active_domains(dialogue: Dialogue, gazetteer: Gazetteer) -> Dialogue:
    """Give each turn of `dialogue` that has no domain the best-scoring one of `gazetteer`."""
    turns = []
    previous_state = State()
    active_domain = None
    for turn in dialogue.turns:
        if turn.domain:
            active_domain = turn.domain
        else:
            scores = _score_domains(turn, previous_state, active_domain, gazetteer)
            active_domain = max(scores, key=scores.__getitem__, default=None)
        turns.append(replace(turn, domain=active_domain))
        if turn.state is not None:
            previous_state = turn.state
    return replace(dialogue, turns=tuple(turns))


def _score_domains(
    turn: Turn, previous_state: State, active_domain: str | None, gazetteer: Gazetteer
) -> Counter[str]:
    """Score the evidence for each domain in `turn`. The order of the keys breaks ties."""
    domains = gazetteer.kb.schema.domains
    previous_domains = {domain for domain, _ in previous_state}
    user_references = gazetteer.find_references(turn.user)
    user_domains = {reference.domain for reference in user_references if reference.slot is None}
    scores = Counter[str]()
    if active_domain:
        scores[active_domain] = _ACTIVE_DOMAIN_SCORE
        # A taxi request mentions other domains: "from the hotel to the restaurant".
        if domains[active_domain].is_fleet and user_domains & previous_domains:
            user_domains.add(active_domain)
    for domain in sorted(user_domains):
        scores[domain] += _FLEET_MENTION_SCORE if domains[domain].is_fleet else _USER_MENTION_SCORE

    edits = () if turn.state is None else previous_state.compute_edits(turn.state)
    for edit in edits:
        if edit.new and edit.domain in domains:
            is_new_domain = edit.domain not in previous_domains
            scores[edit.domain] += _FIRST_LABEL_SCORE if is_new_domain else _LATER_LABEL_SCORE

    system_domains = {
        reference.domain
        for reference in gazetteer.find_references(turn.system or "")
        if reference.slot is None or gazetteer.is_entity_name(reference)
    }
    for domain in sorted(system_domains):
        if domain in scores or domain in previous_domains:
            scores[domain] += _SYSTEM_MENTION_SCORE
    return scores
