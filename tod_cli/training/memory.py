"""Estimating a training step's memory, and tuning the allocator."""

import ctypes
import platform
import random

import torch
from torch import Tensor

from tod_cli.models.pretrained import BYTES_PER_TRAINED_PARAMETER, check_memory
from tod_cli.training.data.batching import BatchSampler
from tod_cli.training.distributed import get_accelerator

BYTES_PER_FROZEN_PARAMETER = 4

# The parameters of glibc's mallopt.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def check_batch_memory(sampler: BatchSampler) -> None:
    """Raise `TodError` unless a batch of the longest example of `sampler` fits in memory."""
    activation_bytes: dict[int, int] = {}  # by storage address

    def record_activation(tensor: Tensor) -> Tensor:
        storage = tensor.untyped_storage()
        activation_bytes[storage.data_ptr()] = storage.nbytes()
        return tensor

    longest_pair = max(sampler.examples, key=lambda pair: len(str(pair[0].context.exchanges)))
    model = sampler.model.train()
    with torch.autograd.graph.saved_tensors_hooks(record_activation, lambda tensor: tensor):
        model([sampler.featurize(longest_pair, random.Random(0))])
    parameter_bytes = 0
    for parameter in model.parameters():
        activation_bytes.pop(parameter.untyped_storage().data_ptr(), None)
        is_trained = parameter.requires_grad
        element_bytes = BYTES_PER_TRAINED_PARAMETER if is_trained else BYTES_PER_FROZEN_PARAMETER
        parameter_bytes += parameter.numel() * element_bytes
    shard_size = sampler.batch_size / get_accelerator().num_processes
    required_bytes = parameter_bytes + shard_size * sum(activation_bytes.values())
    check_memory(round(required_bytes), "Give a smaller --batch-size.")


def retain_freed_memory() -> None:
    """Stop glibc from releasing large blocks, which each step would then fault in again."""
    if platform.libc_ver()[0] == "glibc":
        for parameter in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(parameter, 2**31 - 1)
