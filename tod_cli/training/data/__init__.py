"""Training examples: construction, augmentation and batching."""
