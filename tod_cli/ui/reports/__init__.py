"""Terminal reports of replay, evaluation, audit and validation."""
