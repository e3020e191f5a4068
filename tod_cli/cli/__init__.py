"""The commands, one module each. A command imports its implementation only when it runs."""
