"""The backend that runs the graphs of a MinTL directory with ONNX Runtime."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from tod_cli.inference.legacy_formats import is_single_token_decoder
from tod_cli.inference.model_config import MinTLConfig
from tod_cli.inference.model_directory import WEIGHTS_FILE, ModelDirectory

type Array = NDArray[Any]

_LOG_ERRORS_ONLY = 3


class InferenceBackend(Protocol):
    """A runner of MinTL's graphs, whose signatures `tod_cli.models.mintl.graphs` defines."""

    config: MinTLConfig
    embedding: Array  # [vocab_size, hidden_size]
    head: Array  # the output layer, [vocab_size, hidden_size]
    kb_states: Array  # [KB_STATE_COUNT, hidden_size]
    supports_speculative_decoding: bool  # whether a decoder should take several tokens in a pass

    def run(self, graph: str, inputs: Sequence[Array]) -> list[Array]:
        """Run the graph named `graph` on `inputs`."""


class OnnxBackend:
    """The `InferenceBackend` for exported int8 graphs."""

    def __init__(self, directory: ModelDirectory, thread_count: int) -> None:
        """Load the graphs in `directory`, to run each on `thread_count` threads."""
        import onnxruntime  # takes 0.1 s, which commands that run no model should not spend

        self.config = directory.config.parse_architecture_config(MinTLConfig)
        weights_path = directory.path / WEIGHTS_FILE
        with safe_open(weights_path, "numpy") as weights_file:
            self.embedding = _dequantize_matrix(weights_file, "embedding")
            self.head = self.embedding
            if not self.config.tie_word_embeddings:
                self.head = _dequantize_matrix(weights_file, "head")
            self.kb_states = weights_file.get_tensor("kb_states")
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = thread_count
        options.log_severity_level = _LOG_ERRORS_ONLY
        # Each graph has its own threads, which must not spin while another graph runs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # ONNX Runtime refuses external data that is a symlink, as in a Hugging Face cache.
        if _has_symlinks(directory.path):
            weights = weights_path.read_bytes()
            options.add_external_initializers_from_files_in_memory(
                [WEIGHTS_FILE], [weights], [len(weights)]
            )
        self._sessions = {}
        self._input_names = {}
        for graph in self.config.graph_names:
            session = onnxruntime.InferenceSession(
                directory.path / f"{graph}.onnx", options, providers=["CPUExecutionProvider"]
            )
            self._sessions[graph] = session
            self._input_names[graph] = [graph_input.name for graph_input in session.get_inputs()]
        _, attention_bias, *_ = self._sessions["lev"].get_inputs()
        self.supports_speculative_decoding = not is_single_token_decoder(attention_bias.shape)

    def run(self, graph: str, inputs: Sequence[Array]) -> list[Array]:
        """Run the graph named `graph` on `inputs`."""
        named_inputs = dict(zip(self._input_names[graph], inputs, strict=True))
        outputs: list[Array] = self._sessions[graph].run(None, named_inputs)
        return outputs


def count_cores() -> int:
    """Return the number of CPU cores that this process may use."""
    return os.process_cpu_count() or 1


def _has_symlinks(directory: Path) -> bool:
    paths = [directory / WEIGHTS_FILE, *directory.glob("*.onnx")]
    return any(path.is_symlink() for path in paths)


def _dequantize_matrix(weights_file: Any, name: str) -> Array:
    """Read the int8 tensor `name` of `weights_file` as floats, with one row for each token."""
    matrix = weights_file.get_tensor(name) * weights_file.get_tensor(f"{name}_scale")
    return np.ascontiguousarray(matrix.T)
