"""Natural language generation: system acts to English responses."""
