"""Labelled dialogues made from a schema and its tables: a simulated user talks to the policy."""
