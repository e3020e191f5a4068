"""Loading and sampling of the utterance templates in `user_templates.toml`."""

import random
import re
import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files

_ALTERNATIVES_PATTERN = re.compile(r"\{([^{}]*)\}")
_PLACEHOLDER_PATTERN = re.compile(r"<(\w+)>")


@cache
def load_user_templates() -> Mapping[str, Sequence[str]]:
    """Load the templates by key. The keys of a TOML table have the form `table.key`."""
    toml_text = files(__package__).joinpath("user_templates.toml").read_text(encoding="utf-8")
    templates = {}
    for name, entry in tomllib.loads(toml_text).items():
        if isinstance(entry, dict):
            templates.update({f"{name}.{key}": texts for key, texts in entry.items()})
        else:
            templates[name] = entry
    return templates


def sample_template_text(rng: random.Random, key: str, /, **placeholders: str) -> str:
    """Sample a template of `key` and its `{a|b}` alternatives, and fill in `placeholders`."""
    template = rng.choice(load_user_templates()[key])
    template = _ALTERNATIVES_PATTERN.sub(lambda match: rng.choice(match[1].split("|")), template)
    text = _PLACEHOLDER_PATTERN.sub(lambda match: placeholders[match[1]], template)
    return " ".join(text.split())
