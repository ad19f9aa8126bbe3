"""`governed unhalt`."""

from __future__ import annotations

from typing import Any

import click

from governed.formats.text import inert
from governed_cli.halt import operating, operator_options
from governed_cli.output import say


@click.command()
@click.argument("halt", metavar="ID")
@operator_options
def unhalt(halt: str, by: str, **options: Any) -> None:
    """Lift a halt. `governed halt --list` shows their ids."""
    lifted = operating(lambda runtime: runtime.unhalt(halt, by=by), **options)
    say(inert(f"Lifted the halt of {lifted.scope}."))
