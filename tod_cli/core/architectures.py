"""The registry of the architectures that `--arch` names. Each is imported on first use."""

import os
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any

from tod_cli.core.errors import TodError, format_suggestion

MINTL = "mintl"
DEFAULT_ARCHITECTURE = MINTL  # that of the default model, and of a run without `--arch`
# These strings are the one dependency of `core` on a higher layer, and import-linter cannot see
# them. They let `--help` and torch-free inference list the architectures without importing torch.
ARCHITECTURES = {
    MINTL: "tod_cli.models.mintl.model:MinTL",
    "trippy": "tod_cli.models.trippy:TripPy",
    "trade": "tod_cli.models.trade:Trade",
    "dst-sc": "tod_cli.models.dst_sc:DstSc",
    "bert-pair": "tod_cli.models.bert_pair:BertPair",
    "slot-gated": "tod_cli.models.slot_gated:SlotGated",
}

_TRAIN_EXTRA_MODULES = ("torch", "transformers", "accelerate", "onnx", "onnxscript", "psutil")


def import_model_class(name: str) -> Any:
    """Import and return the `DialogueModel` subclass of the architecture `name`."""
    if name not in ARCHITECTURES:
        raise TodError(
            f'There is no architecture "{name}". {format_suggestion(name, ARCHITECTURES)}'
        )
    require_train_extra(f"A {name} model")
    return resolve_name(ARCHITECTURES[name])


def require_train_extra(purpose: str = "Training") -> None:
    """Check that the `train` extra is installed for `purpose`. Call before importing torch."""
    missing_modules = [name for name in _TRAIN_EXTRA_MODULES if find_spec(name) is None]
    if missing_modules:
        raise TodError(
            f"{purpose} needs {missing_modules[0]}, which is in the `train` extra. "
            'Install tod again with it: pip install ".[train]" in a checkout, or '
            '"tod-cli[train] @ URL" with the URL that you installed from.'
        )
    # By default torch's threads spin so long that another busy program slows training tenfold.
    os.environ.setdefault("GOMP_SPINCOUNT", "20000")
