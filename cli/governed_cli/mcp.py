"""`governed mcp`."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from governed.errors import InputError
from governed.formats.text import inert
from governed.integrations.extras import needing
from governed_cli.agents import Command, agent_argument, load_agent, principal_option, read_principal, workspace_option
from governed_cli.listening import Listening, serving_options, until_stopped
from governed_cli.output import note, print_json, say
from governed_cli.running import open_runtime

if TYPE_CHECKING:
    from governed import Agent, Principal, Runtime
    from governed.integrations.mcp.serving import AgentServer

_OF_HTTP = ("host", "port", "principals", "tls_cert")


@click.group()
def mcp() -> None:
    """Put MCP servers behind a policy, or offer an agent as one."""


@mcp.command()
@click.option("--from", "config", metavar="FILE", required=True, help="A desktop client's JSON config.")
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option("--unconfined", is_flag=True, help="Run local servers with no sandbox, as macOS and Windows must.")
def init(config: str, folder: Path, unconfined: bool) -> None:
    """Write an agent, a policy, a lock and a manifest for a client's servers, and print its new config."""
    with needing("mcp", "`governed mcp init`"):
        from governed.integrations.mcp.starter import start_project

    started = asyncio.run(start_project(config, folder, unconfined))
    for line in started.notes:
        note(line, fg="yellow")
    note(f"Wrote {', '.join(started.files)} in {folder}. Read the policy, then paste this into {config}:")
    print_json(started.config)
    note(f"If the client can't ask you about a call, answer it with `governed approvals` in {folder}.")
    note("The client's own tools, such as its shell and its editor, don't pass the gateway.", fg="yellow")


@mcp.command()
@agent_argument
@workspace_option
def lock(agent: str, profile: str | None, workspace: str) -> None:
    """Pin the names, schemas and descriptions of the servers' tools in mcp.lock.json."""
    with needing("mcp", "`governed mcp lock`"):
        from governed.integrations.mcp.locking import lock_agent

    if ":" in agent and not Path(agent).exists():
        raise InputError("this command takes an agent file", "In Python, `await server.lock()` does the same.")
    for name, (earlier, offer) in asyncio.run(lock_agent(agent, profile, workspace)).items():
        before, now = earlier.tools, offer.tools
        say(f"{name}: {len(now)} {'tool' if len(now) == 1 else 'tools'}")
        for tool in sorted(each for each in {*before, *now} if before.get(each) != now.get(each)):
            say(f"  {'added' if tool not in before else 'changed' if tool in now else 'removed':8}{tool}")
        if earlier.instructions != offer.instructions:
            say("  changed its instructions to the model")
        for tool, why in offer.left_out.items():
            say(f"  left out {inert(tool)}: {inert(why)}")


@mcp.command()
@agent_argument
@click.option("--server", metavar="NAME", help="Only this one.")
def login(agent: str, profile: str | None, server: str | None) -> None:
    """Sign in, in a browser, to the remote servers that have `oauth`."""
    with needing("mcp", "`governed mcp login`"):
        from governed.integrations.mcp.locking import log_in_to

    say(f"Signed in to {', '.join(asyncio.run(log_in_to(agent, profile, server)))}.")


def _server_options(command: Command) -> Command:
    http = click.option("--http", is_flag=True, help="Serve Streamable HTTP at /mcp, and not stdio.")
    return serving_options(principal_option(http(command)))


@mcp.command()
@_server_options
@click.option("--skill", metavar="NAME", help="Offer only this skill's tools.")
@click.option(
    "--sync", type=click.Choice(["always", "os"]), default="always", help="With os, a power cut may lose entries."
)
def gateway(skill: str | None, **options: Any) -> None:
    """Offer the agent's tools to an MCP client, each call through the guard. One connection is one run."""
    with needing("mcp", "The gateway"):
        from governed.integrations.mcp.gateway import gateway_for

    _serve(lambda agent, runtime, principal: gateway_for(agent, runtime, skill, principal), **options)


@mcp.command()
@_server_options
def serve(**options: Any) -> None:
    """Offer the agent's skills as MCP tools. Each call is a run."""
    with needing("mcp", "Serving an agent over MCP"):
        from governed.integrations.mcp.skill_tools import server_for
    from governed.integrations.web.service import Service

    _serve(lambda agent, runtime, principal: server_for(Service(agent, runtime), principal), **options)


def _serve(
    create: Callable[[Agent[Any, Any], Runtime, Principal | None], AgentServer],
    agent: str,
    profile: str | None,
    principal: str | None,
    http: bool,
    **options: Any,
) -> None:
    from governed.integrations.mcp.serving import PATH, app_for, serve_stdio
    from governed.runtime.runtime import engine_of

    source = click.get_current_context().get_parameter_source
    if principal if http else any(source(name) != ParameterSource.DEFAULT for name in _OF_HTTP):
        raise click.UsageError(
            "--host, --port, --principals and --tls-cert go with --http, and --principal without it."
        )
    loaded, listening = load_agent(agent, profile), Listening(options)
    runtime = open_runtime(attended=False, **options)
    server = create(loaded, runtime, read_principal(principal))
    if http:
        listening.serve(loaded, runtime, lambda access: app_for(server, access, runtime), PATH)
    else:
        engine_of(runtime).controls.check_shadows([loaded.name])
        until_stopped(runtime, lambda: serve_stdio(server))
