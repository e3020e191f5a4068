"""MinTL in torch: its network, its backbones, and its export to ONNX."""
