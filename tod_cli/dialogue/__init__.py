"""Dialogue management: the turn pipeline, the policy, NLG, and the chat that sequences turns."""
