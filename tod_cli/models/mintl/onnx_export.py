"""Exporting MinTL as int8 weights and ONNX graphs.

The weights are stored once: the graphs refer to byte ranges of the safetensors file.
"""

import copy
import json
import logging
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
from safetensors.torch import save
from torch import Tensor, nn
from torch.export import Dim

from tod_cli.inference.model_config import MinTLConfig
from tod_cli.inference.model_directory import WEIGHTS_FILE
from tod_cli.models.mintl.graphs import build_graphs
from tod_cli.models.mintl.network import MinTLNetwork
from tod_cli.models.mintl.quantization import SCALE_SUFFIX, Int8Linear, quantize_matrix

OPSET_VERSION = 23
SAFETENSORS_PREFIX_SIZE = 8  # bytes that hold the length of the JSON header


def export_network(
    network: MinTLNetwork, directory: Path, *, stochastic_rounding: bool = False
) -> None:
    """Write the weights and the graphs of `network` into `directory`.

    Use `stochastic_rounding` if the network was fine-tuned from int8 weights.
    """
    generator = torch.Generator().manual_seed(0) if stochastic_rounding else None
    network = _quantize_linear_layers(network, generator)
    weights = network.state_dict()
    for name in weights.keys() & {"embedding", "head"}:
        weights[name], weights[name + SCALE_SUFFIX] = quantize_matrix(weights[name])
    serialized_weights = save(weights)
    (directory / WEIGHTS_FILE).write_bytes(serialized_weights)
    for name, graph in build_graphs(network).items():
        onnx_model = _export_graph(name, graph, network.config)
        _strip_metadata(onnx_model)
        _externalize_weights(onnx_model, serialized_weights)
        (directory / f"{name}.onnx").write_bytes(onnx_model.SerializeToString())


def _quantize_linear_layers(
    network: MinTLNetwork, stochastic_rounding_generator: torch.Generator | None
) -> MinTLNetwork:
    """Return a CPU copy of `network` with an `Int8Linear` for each `nn.Linear`."""
    network = copy.deepcopy(network).cpu().eval().requires_grad_(False)
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Linear):
                setattr(parent, name, Int8Linear(child, stochastic_rounding_generator))
    return network


def _export_graph(name: str, graph: nn.Module, config: MinTLConfig) -> onnx.ModelProto:
    inputs, dynamic_shapes = _build_example_inputs(name, config)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            graph.eval(),
            inputs,
            dynamic_shapes=dynamic_shapes,
            opset_version=OPSET_VERSION,
            verbose=False,
        )
    assert program is not None
    onnx_model: onnx.ModelProto = program.model_proto
    return onnx_model


def _build_example_inputs(
    graph_name: str, config: MinTLConfig
) -> tuple[tuple[Tensor, ...], tuple[object, ...]]:
    """Return inputs to trace the graph `graph_name` with, and their dynamic axes."""
    # The sizes are distinct and above 1, so that the tracer neither unifies nor specializes them.
    batch_size = 2
    new_length = 3
    past_length = 4
    source_length = 5
    source_axis = Dim("source")
    if graph_name == "encoder":
        return (torch.zeros(1, source_length, config.hidden_size),), ({1: source_axis},)

    batch_axis = Dim("batch")
    new_axis = Dim("new")
    layer_count = config.num_lev_layers if graph_name == "lev" else config.num_response_layers
    cache = []
    cache_axes = []
    for length, axis in ((source_length, source_axis), (past_length, Dim("past"))):
        for _ in range(2 * layer_count):  # a key and a value for each layer
            cache.append(torch.zeros(batch_size, config.num_heads, length, config.head_dim))
            cache_axes.append({0: batch_axis, 2: axis})
    inputs_embeds = torch.zeros(batch_size, new_length, config.hidden_size)
    padding_bias = torch.zeros(batch_size, 1, new_length, source_length)
    dynamic_shapes = (
        {0: batch_axis, 1: new_axis},
        {0: batch_axis, 2: new_axis, 3: source_axis},
        tuple(cache_axes),
    )
    return (inputs_embeds, padding_bias, *cache), dynamic_shapes


def _strip_metadata(onnx_model: onnx.ModelProto) -> None:
    """Remove the exporter's stack traces, which are large and contain local paths."""
    graph = onnx_model.graph
    protos: list[Any] = [onnx_model, graph, *graph.node, *graph.input, *graph.output]
    protos += [*graph.initializer, *graph.value_info]
    for proto in protos:
        proto.ClearField("metadata_props")


def _externalize_weights(onnx_model: onnx.ModelProto, serialized_weights: bytes) -> None:
    """Replace each weight of `onnx_model` with its byte range in `serialized_weights`."""
    header_size = int.from_bytes(serialized_weights[:SAFETENSORS_PREFIX_SIZE], "little")
    data_offset = SAFETENSORS_PREFIX_SIZE + header_size
    header = json.loads(serialized_weights[SAFETENSORS_PREFIX_SIZE:data_offset])
    for tensor in onnx_model.graph.initializer:
        entry = header.get(tensor.name.removeprefix("model."))
        if entry is None:
            continue
        start, end = entry["data_offsets"]
        onnx.external_data_helper.set_external_data(
            tensor, WEIGHTS_FILE, offset=data_offset + start, length=end - start
        )
        tensor.ClearField("raw_data")
