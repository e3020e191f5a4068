"""Metrics for state tracking, language understanding and responses."""
