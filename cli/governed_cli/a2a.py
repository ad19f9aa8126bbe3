"""`governed a2a`."""

from __future__ import annotations

from typing import Any

import click

from governed.integrations.extras import needing
from governed_cli.listening import serve_agent, serving_options


@click.group()
def a2a() -> None:
    """Offer an agent to other agents."""


@a2a.command()
@serving_options
def serve(**options: Any) -> None:
    """Offer an agent over A2A 1.0 and 0.3."""
    with needing("a2a", "Serving an agent over A2A"):  # first, since it brings the `server` extra with it
        import governed.integrations.a2a.routes  # noqa: F401
    from governed.integrations.a2a import create_app

    serve_agent(create_app, **options)
