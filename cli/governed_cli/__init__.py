"""The `governed` command. Each module parses its arguments, calls the library, and prints."""

from governed_cli.top_command import main

__all__ = ["main"]
