"""Benchmarks of what a model or a labeling tool gets right."""
