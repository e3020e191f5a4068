"""Loading a backbone with transformers, after checking its model type and its size."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import psutil
import torch

from tod_cli.core.errors import TodError

BYTES_PER_TRAINED_PARAMETER = 16  # in float32: the weight, its gradient and Adam's two moments


def import_transformers() -> Any:
    """Import transformers with its logging off. The import takes seconds, so it is deferred."""
    import transformers

    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    return transformers


def load_pretrained(
    name: str, auto_class_name: str, prepare_config: Callable[[Any], None], **config_overrides: Any
) -> tuple[Any, Any]:
    """Load the backbone `name` as transformers' `auto_class_name`; return it and its tokenizer.

    `prepare_config` receives the config, with `config_overrides` applied, before any weight is
    downloaded. It may modify the config, and raises `TodError` to reject it.
    """
    transformers = import_transformers()
    auto_class = getattr(transformers, auto_class_name)
    with _translate_loading_errors(name):
        config = transformers.AutoConfig.from_pretrained(
            name, trust_remote_code=False, **config_overrides
        )
        prepare_config(config)
        with torch.device("meta"):
            parameter_count = auto_class.from_config(config).num_parameters()
        check_memory(BYTES_PER_TRAINED_PARAMETER * parameter_count, "Choose a smaller --backbone.")
        model = auto_class.from_pretrained(
            name, config=config, use_safetensors=True, dtype="float32", ignore_mismatched_sizes=True
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, add_prefix_space=True)
    return model, tokenizer


def check_memory(required_bytes: int, remedy: str) -> None:
    """Raise `TodError`, ending in `remedy`, if the device has less than `required_bytes`."""
    if torch.cuda.is_available():
        device_name = "GPU"
        total_bytes = torch.cuda.mem_get_info()[1]
    else:
        device_name = "machine"
        total_bytes = psutil.virtual_memory().total
    if required_bytes > total_bytes:
        raise TodError(
            f"This run needs about {required_bytes / 1e9:.1f} GB of memory, and the "
            f"{device_name} has {total_bytes / 1e9:.1f} GB. {remedy}"
        )


@contextmanager
def _translate_loading_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise TodError(
            f"Cannot load the backbone {name}: {str(error).splitlines()[0]} "
            "Check the name and the network. Offline, MinTL can start --from default."
        ) from error
