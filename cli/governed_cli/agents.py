"""The AGENT argument, and the options that go with it."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from governed.errors import InputError

if TYPE_CHECKING:
    from governed import Agent, Principal

Command = TypeVar("Command", bound=Callable[..., Any])

STATE = os.path.join(".governed", "state")

workspace_option = click.option("--workspace", metavar="DIR", default=".", help="Where relative paths start.")
principal_option = click.option("--principal", metavar="JSON", help='Whom it is for: {"id": ..., "attributes": {...}}.')
state_option = click.option(
    "--state", metavar="DIR|URL", envvar="GOVERNED_STATE", help="A folder (.governed/state), or a PostgreSQL URL."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def agent_argument(command: Command) -> Command:
    """Passes `agent` and `profile`, for `load_agent`."""
    command = click.option("--profile", metavar="NAME", help="One of the agent file's profiles.")(command)
    return click.argument("agent")(command)


def load_agent(reference: str, profile: str | None = None) -> Agent[Any, Any]:
    """From a YAML file or `module:attribute`. What the user's code prints as it loads stays out of the results."""
    from governed import Agent
    from governed.agent.loading.importing import import_object

    if reference.endswith(".py"):
        raise InputError(f"{reference} isn't an agent file", f"Name the Agent in it, as in {reference}:agent.")
    with redirect_stdout(sys.stderr):
        if os.path.exists(reference) or ":" not in os.path.splitdrive(reference)[1]:
            return Agent.load(reference, profile=profile)
        if profile:
            raise InputError("--profile needs an agent file", "In Python, make an Agent for each profile.")
        found = import_object(reference, Path.cwd())
    if not isinstance(found, Agent):
        raise InputError(f"{reference} is a {type(found).__name__}, not an Agent")
    return found


def check_state(state: str | None, advice: str) -> None:
    """For a command that uses stored state. A mistyped folder must not look like an empty one."""
    from governed.runtime.state.choosing import is_url

    if state and not is_url(state) and not os.path.isdir(state):
        raise InputError(f"{state} isn't a state folder", advice)


def read_principal(text: str | None) -> Principal | None:
    from governed import Principal

    return None if text is None else Principal.from_json(text)
