"""The top command, which loads only the subcommand that was asked for and turns errors into exit codes."""

from __future__ import annotations

import os
import sys
from importlib import import_module
from typing import Any

import click

from governed.errors import GovernedError, InputError
from governed_cli.output import BAD_INPUT, FINDING, complain

# Each is the attribute of its own name in the module of its own name.
COMMANDS = [
    "a2a",
    "approvals",
    "completion",
    "demo",
    "doctor",
    "gate",
    "halt",
    "init",
    "keygen",
    "manifest",
    "ledger",
    "limits",
    "mcp",
    "policy",
    "replay",
    "resume",
    "run",
    "serve",
    "unhalt",
    "witness",
    "worker",
]


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"governed_cli.{cmd_name}"), cmd_name)
        if ctx.resilient_parsing:  # a shell is asking what comes next
            import_module("governed_cli.completion").offer_files(command)
        else:
            _refuse_empty_options(command)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """`--debug` may stand anywhere before a `--`."""
        end = args.index("--") if "--" in args else len(args)
        if "--debug" in args[:end]:
            args = ["--debug", *(each for each in args[:end] if each != "--debug"), *args[end:]]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort):
            raise
        except BrokenPipeError:  # whoever read the output has had enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(141)
        except Exception as error:
            if ctx.params["debug"]:
                raise
            if isinstance(error, GovernedError):
                complain(error.message, error.advice)
            elif isinstance(error, OSError) and error.filename:
                complain(f"{error.filename}: {error.strerror}")
            else:
                complain(f"{type(error).__name__}: {error}", "Run it again with --debug to see where.")
            ctx.exit(BAD_INPUT if isinstance(error, InputError | OSError) else FINDING)


def _refuse_empty_options(command: click.Command) -> None:
    """With the variable unset, `--manifest "$FILE"` must not run as if nothing were pinned."""
    for parameter in command.params:
        if isinstance(parameter, click.Option) and parameter.default != "" and parameter.callback is None:
            parameter.callback = _filled
    for inner in getattr(command, "commands", {}).values():
        _refuse_empty_options(inner)


def _filled(ctx: click.Context, option: click.Parameter, value: object) -> object:
    given = value if isinstance(value, tuple) else (value,)
    if "" in given and not ctx.resilient_parsing:
        raise InputError(f"{option.opts[0]} is empty", "Give it a value. If a variable stands there, set that.")
    return value


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.option("--debug", is_flag=True, help="Show a traceback for any error.")
@click.version_option(package_name="governed-runtime")
def main(debug: bool) -> None:
    """Say exactly what an agent may do, and prove what it did.

    Exit codes: 0 fine, 1 a finding or a failed run, 2 bad input, 3 incomplete.
    """
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
