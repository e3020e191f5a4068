"""Label normalization and repair, delexicalization, and value lookup in text."""
