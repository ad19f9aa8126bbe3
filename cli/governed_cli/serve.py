"""`governed serve`."""

from __future__ import annotations

from typing import Any

import click

from governed_cli.listening import serve_agent, serving_options


@click.command()
@serving_options
def serve(**options: Any) -> None:
    """Offer an agent over HTTP, with a page for approvers at /, and its schema at /openapi.json."""
    from governed.integrations.server import create_app

    serve_agent(create_app, has_page=True, **options)
