"""Dialogue files, public corpora, and what can be derived from their text."""
