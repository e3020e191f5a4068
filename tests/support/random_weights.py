"""Rebuild a golden model directory, which is stored with the header of its weights file alone."""

import json
import shutil
import struct
import zlib

import numpy as np


def restore_model_directory(fixture_directory, output_directory):
    """Copy `fixture_directory` to `output_directory`, and fill each tensor with seeded values."""
    shutil.copytree(fixture_directory, output_directory)
    shutil.copytree(fixture_directory.parent / "domain", output_directory / "domain")
    weights = _build_weights_file((fixture_directory / "weights.header").read_bytes())
    (output_directory / "weights.safetensors").write_bytes(weights)
    config = json.loads((fixture_directory / "model.json").read_bytes())
    config["checksums"]["weights.safetensors"] = zlib.crc32(weights)
    (output_directory / "model.json").write_text(json.dumps(config))
    return output_directory


def _build_weights_file(header):
    tensors = json.loads(header)
    tensors.pop("__metadata__", None)
    names = sorted(tensors, key=lambda name: tensors[name]["data_offsets"])
    data = b"".join(_generate_tensor(name, tensors[name]).tobytes() for name in names)
    return struct.pack("<Q", len(header)) + header + data


def _generate_tensor(name, tensor):
    rng = np.random.RandomState(zlib.crc32(name.encode()))  # NumPy never changes this stream.
    if tensor["dtype"] == "I8":
        return rng.randint(-60, 61, tensor["shape"]).astype("i1")
    assert tensor["dtype"] == "F32"
    if name.endswith("_scale"):
        return np.full(tensor["shape"], 0.002, "<f4")
    mean = 1.0 if "norm" in name.lower() and not name.endswith("bias") else 0.0
    return rng.normal(mean, 0.1, tensor["shape"]).astype("<f4")
