"""Training, from dialogues to a model directory."""
