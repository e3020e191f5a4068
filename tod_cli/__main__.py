"""The entry point of `python -m tod_cli`."""

from tod_cli.cli.app import main

main()
