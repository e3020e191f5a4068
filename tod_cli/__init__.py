"""A command-line chatbot and annotation tool for task-oriented dialogue."""

import os

__version__ = "0.8.0"

# These libraries read the variables on import, and this module runs before any other in the
# package. ONNX Runtime would otherwise store a device id and upload usage events.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
