"""The device, precision and process group of a training run."""

from collections.abc import Callable
from functools import cache

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs


@cache
def get_accelerator() -> Accelerator:
    """Return this process's one `Accelerator`, which joins any group that `torchrun` started."""
    # A batch with no response leaves the response decoder unused.
    ddp_options = DistributedDataParallelKwargs(find_unused_parameters=True)
    return Accelerator(cpu=not torch.cuda.is_available(), kwargs_handlers=[ddp_options])


def run_on_main_process(function: Callable[[], None]) -> None:
    """Call `function` on the main process, while the other processes wait."""
    accelerator = get_accelerator()
    if accelerator.is_main_process:
        function()
    accelerator.wait_for_everyone()


def has_fast_bf16() -> bool:
    """Return whether the device has native bfloat16 arithmetic."""
    if torch.cuda.is_available():
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())
