"""The inference backend for a model that is still in training."""

from collections.abc import Sequence

import torch

from tod_cli.inference.mintl.onnx_backend import Array
from tod_cli.models.mintl.graphs import build_graphs
from tod_cli.models.mintl.network import MinTLNetwork


class TorchBackend:
    """An `InferenceBackend` that runs the graphs in float32 with torch."""

    # In float32, batching turns gains more than speculative decoding.
    supports_speculative_decoding = False

    def __init__(self, network: MinTLNetwork) -> None:
        self.config = network.config
        self.embedding: Array = network.embedding.numpy(force=True)
        self.head: Array = self.embedding
        if network.head is not None:
            self.head = network.head.numpy(force=True)
        self.kb_states: Array = network.kb_states.numpy(force=True)
        self._graphs = build_graphs(network)
        self._device = network.embedding.device

    @torch.inference_mode()
    def run(self, graph: str, inputs: Sequence[Array]) -> list[Array]:
        """Run the graph named `graph` on `inputs`."""
        tensors = [torch.from_numpy(array).to(self._device) for array in inputs]
        return [output.numpy(force=True) for output in self._graphs[graph](*tensors)]
