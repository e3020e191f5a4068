"""The values of the `shape` keys that earlier `model.json` formats lack.

Weights that were trained without a feature cannot be converted to use it, so each architecture
keeps a branch for these values. MinTL's are in `tod_cli.inference.legacy_formats`.
"""

from typing import Any

import msgspec

from tod_cli.inference.model_config import ModelConfig

_TRADE_DEFAULTS = {"speakers": False}  # format 2: no speaker embeddings

LEGACY_SHAPE_DEFAULTS: dict[str, dict[str, Any]] = {
    "trade": _TRADE_DEFAULTS,
    "dst-sc": _TRADE_DEFAULTS,
    "trippy": {
        "history": 180,  # format 2: the history fills the rest of the input
        "values": [],  # format 2: no classifier over categorical values
    },
    "bert-pair": {"worded": False},  # formats 2 and 3: raw slot names and a literal "dontcare"
}


def parse_network_config[ConfigT](config: ModelConfig, config_class: type[ConfigT]) -> ConfigT:
    """Parse the `shape` of `config` as `config_class`, adding the keys that its format lacks."""
    shape = LEGACY_SHAPE_DEFAULTS.get(config.arch, {}) | config.architecture_config
    return msgspec.structs.replace(config, architecture_config=shape).parse_architecture_config(
        config_class
    )
