"""A module for each file format. `tod_cli.data.format_detection` selects among them."""
