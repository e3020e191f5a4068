"""Scoring and replay of a system's predictions against a corpus's labels."""
