"""Belief states, edits, schemas and dialogue records. Nothing here imports a heavy library."""
