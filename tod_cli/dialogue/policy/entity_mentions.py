"""Guards an answer against an entity name that the tracker missed."""

from msgspec.structs import replace

from tod_cli.core.text_normalization import extract_ngrams
from tod_cli.dialogue.policy.system_acts import Answer, SystemAct
from tod_cli.kb.knowledge_base import KnowledgeBase


def add_entity_name_to_answer(kb: KnowledgeBase, act: SystemAct, user_utterance: str) -> SystemAct:
    """Make `act` name its entity if it is an answer and `user_utterance` names only other ones."""
    if not isinstance(act, Answer) or act.is_entity_named:
        return act
    domain = act.domain
    key_slot = domain.slots.get(domain.key)
    if key_slot is None or key_slot.role != "search" or key_slot in act.slots:
        return act
    matcher = kb.get_matcher(domain.name, key_slot)
    mentioned_names: set[str] = set()
    for ngram in extract_ngrams(user_utterance):
        mentioned_names.update(matcher.match_exact(ngram))
    if not mentioned_names:
        return act
    if kb.normalize_literal(domain.name, domain.key, act.entity[domain.key]) in mentioned_names:
        return act
    return replace(act, is_entity_named=True)
