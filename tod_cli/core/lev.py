"""Levenshtein belief spans (Lev) in the paper's notation: `[hotel] area NULL people 10`.

The notation is ambiguous when a value contains a slot name, a bracket or "NULL". Such a value, and
only such a value, is written as a JSON string.
"""

import json
import re
from collections.abc import Collection, Iterable, Mapping

from tod_cli.core.belief_state import Edit, SlotKey, SlotUpdates
from tod_cli.core.errors import TodError, format_suggestion

NULL = "NULL"

type SlotNamesByDomain = Mapping[str, Collection[str]]

_UNQUOTED_VALUE = re.compile(r'[^\s"\[\]]+(?: [^\s"\[\]]+)*')
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|\S+')


def format_lev(edits: Iterable[Edit], slot_names: SlotNamesByDomain) -> str:
    """Format `edits` as a Lev, quoting each value that contains one of `slot_names`."""
    tokens_by_domain: dict[str, list[str]] = {}
    for edit in edits:
        tokens = tokens_by_domain.setdefault(edit.domain, [f"[{edit.domain}]"])
        tokens.append(edit.slot)
        tokens.append(_format_value(edit.new, slot_names.get(edit.domain, ())))
    return " ".join(" ".join(tokens) for tokens in tokens_by_domain.values())


def parse_lev(lev: str, slot_names: SlotNamesByDomain) -> SlotUpdates:
    """Parse `lev` into slot updates, refusing a domain or a slot that `slot_names` lacks."""
    tokens_by_key: dict[SlotKey, list[str]] = {}
    domain = None
    value_tokens: list[str] | None = None
    for token in _TOKEN.findall(lev):
        if token.startswith("[") and token.endswith("]"):
            domain = token[1:-1]
            value_tokens = None
            if domain not in slot_names:
                suggestion = format_suggestion(domain, slot_names)
                raise TodError(f'There is no domain "{domain}". {suggestion}')
        elif domain is None:
            raise TodError(f'A Lev starts with a [domain], not with "{token}".')
        elif token in slot_names[domain]:
            value_tokens = []
            tokens_by_key[domain, token] = value_tokens
        elif value_tokens is None:
            suggestion = format_suggestion(token, slot_names[domain])
            raise TodError(f'{domain} has no slot "{token}". {suggestion}')
        else:
            value_tokens.append(token)
    return {key: _parse_value(key, tokens) for key, tokens in tokens_by_key.items()}


def _format_value(value: str | None, slot_names: Collection[str]) -> str:
    if value is None:
        return NULL
    has_reserved_word = any(word == NULL or word in slot_names for word in value.split())
    if _UNQUOTED_VALUE.fullmatch(value) and not has_reserved_word:
        return value
    return json.dumps(value, ensure_ascii=False)


def _parse_value(key: SlotKey, tokens: list[str]) -> str | None:
    text = " ".join(tokens)
    if not text:
        raise TodError(f"{' '.join(key)} has no value. Give one, or {NULL} to delete it.")
    if not text.startswith('"'):
        return None if text == NULL else text
    try:
        return str(json.loads(text)) or None
    except ValueError as error:
        raise TodError(f"{' '.join(key)}: put the whole value in one pair of quotes.") from error
