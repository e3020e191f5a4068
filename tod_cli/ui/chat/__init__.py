"""The chat's prompt and views."""
