"""MinTL inference without torch: serialization, constrained decoding, and ONNX graphs."""
