"""`governed run`."""

from __future__ import annotations

import sys
from typing import Any

import click

from governed.agent.definition import compiled
from governed.formats.text import decode
from governed_cli.agents import agent_argument, load_agent, principal_option, read_principal, workspace_option
from governed_cli.running import open_runtime, runtime_options, watch


@click.command()
@agent_argument
@click.argument("text", metavar="INPUT")
@workspace_option
@principal_option
@click.option("--thread", metavar="ID", help="Go on with this conversation.")
@click.option("--skill", metavar="NAME", help="Use this skill instead of routing.")
@runtime_options
def run(
    agent: str,
    profile: str | None,
    text: str,
    workspace: str,
    principal: str | None,
    thread: str | None,
    skill: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Run an agent.

    AGENT is a YAML file or module:attribute. INPUT is text, JSON for a typed agent, or - to read standard input.
    """
    loaded, who = load_agent(agent, profile), read_principal(principal)
    value = compiled(loaded).input.parse(decode(sys.stdin.buffer.read(), "standard input") if text == "-" else text)
    runtime = open_runtime(**options)
    watch(
        runtime,
        loaded,
        lambda: runtime.run(loaded, value, principal=who, thread=thread, workspace=workspace, skill=skill),
        as_json,
    )
