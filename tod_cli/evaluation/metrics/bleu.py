"""Corpus BLEU of delexicalized responses, with placeholder names normalized across systems."""

import re
from collections.abc import Sequence
from functools import lru_cache

from tod_cli.core.belief_state import State
from tod_cli.core.templates import PLACEHOLDER_PATTERN
from tod_cli.data.formats.multiwoz import SLOT_ALIASES
from tod_cli.data.preprocessing.delexicalization import delexicalize_response
from tod_cli.data.preprocessing.gazetteer import Gazetteer

# Published systems use one placeholder for every price, and one for both times and durations.
_PLACEHOLDER_ALIASES = {
    **SLOT_ALIASES,
    "pricerange": "price",
    "entrancefee": "price",
    "fee": "price",
    "count": "choice",
    "duration": "time",
    "ref": "reference",
    "post": "postcode",
    "addr": "address",
}
_UNPREFIXED_NAMES = {"internet", "openhours", "parking"}
_PLACEHOLDER_PREFIX = re.compile(
    r"^(value|restaurant|hotel|attraction|train|taxi|hospital|police)_"
)
_DETACHED_SUFFIX = re.compile(r" -(s|ly|er)\b")  # as in "restaurant -s"
_TOKEN = re.compile(r"\[\w+\]|\w+|[^\w\s]")


def delexicalize_for_scoring(
    response: str, domain_name: str | None, state: State, gazetteer: Gazetteer
) -> str:
    """Delexicalize `response` as the references are, with the MultiWOZ scorer's placeholders.

    `gazetteer` finds the values, given the active domain `domain_name` and the belief `state`.
    """
    domain = gazetteer.kb.schema.domains.get(domain_name or "")
    template = delexicalize_response(response, domain, state, gazetteer)
    return PLACEHOLDER_PATTERN.sub(lambda match: _format_placeholder(match[1]), template.lower())


@lru_cache(maxsize=4096)
def tokenize_response(response: str) -> str:
    """Return the delexicalized `response` as lower-case, space-separated tokens."""
    text = _DETACHED_SUFFIX.sub(r"\1", response.lower())
    text = PLACEHOLDER_PATTERN.sub(lambda match: f"[{_normalize_placeholder(match[1])}]", text)
    return " ".join(_TOKEN.findall(text))


def compute_bleu(hypotheses: Sequence[str], references: Sequence[str]) -> float:
    """Return the corpus BLEU of `hypotheses` on `references`, both from `tokenize_response`."""
    from sacrebleu.metrics.bleu import BLEU

    metric = BLEU(tokenize="none", force=True)
    return float(metric.corpus_score(hypotheses, [references]).score)


def _format_placeholder(placeholder: str) -> str:
    """Return `placeholder` as the MultiWOZ scorer spells it."""
    name = _normalize_placeholder(placeholder)
    return f"[{name}]" if name in _UNPREFIXED_NAMES else f"[value_{name}]"


@lru_cache(maxsize=1024)
def _normalize_placeholder(placeholder: str) -> str:
    name = _PLACEHOLDER_PREFIX.sub("", placeholder.lower())
    name = re.sub("[ _]", "", name)
    return _PLACEHOLDER_ALIASES.get(name, name)
