"""The architectures, in torch. `base.py` defines the interface that each one implements."""
