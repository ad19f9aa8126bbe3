"""`mcp init`: an agent, a policy, a lock and a manifest for the servers that a desktop client has now."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from governed.agent import Agent
from governed.errors import InputError, ToolError
from governed.formats.text import inert
from governed.integrations.mcp.desktop import Config, Entry, read_config
from governed.integrations.mcp.discovery import SignInWanted, discover
from governed.integrations.mcp.lock_file import LOCK, Pins, ServerOffer, write_lock
from governed.integrations.mcp.servers import McpServer, declaration_of
from governed.integrations.mcp.tools import LockedTool, name_for
from governed.review.lint.lookalikes import lookalikes
from governed.sandbox.machine import NotStarted, launcher
from governed.sandbox.settings import UNCONFINED
from governed.tools.declaring import executor_of

FILES = ("agent.yaml", "policy.yaml", LOCK, "manifest.json")

_DENIED = [".env", ".env.*", "*.pem", "*.key", ".ssh", ".aws"]
_AGENT_HEAD = """\
# A server's `policy` is what its own process may reach: policy.yaml, narrowed to that server's share.
# `sandbox.system` is where the servers' programs are. Delete the tools that you don't want.
"""
_POLICY_HEAD = """\
# A starter, to read before you rely on it. The marks under `arguments` are guesses from names.
# A tool needs approval unless its server says that it only reads. A local server reaches no host that isn't allowed.
# The gateway is pinned to manifest.json. After an edit: governed manifest generate agent.yaml -o manifest.json
"""
_AGAIN = "Then run `governed manifest generate agent.yaml -o manifest.json`."
_UNCONFINED_NOTE = (
    "With no sandbox, only each call's arguments are checked: a server itself can still read, write and send all that"
    " you can. The manifest says so, as `arguments` enforcement."
)


@dataclass(frozen=True, slots=True)
class StarterFiles:
    files: tuple[str, ...]
    config: dict[str, Any]  # for the client
    notes: list[str]


async def start_project(file: str, folder: Path, unconfined: bool = False) -> StarterFiles:
    """Unless every server answers, nothing is written but the tokens of those that were signed in to."""
    if taken := [name for name in FILES if (folder / name).exists()]:
        raise InputError(f"{folder / taken[0]} exists already, so nothing was written", "Name an empty folder.")
    config = read_config(file, folder.resolve())
    settings = _sandbox_settings(config, unconfined)
    policy = _grants(config, settings.get("system", []), Path(file).resolve())
    tools: dict[str, dict[str, Any]] = {}  # each with its rule
    with TemporaryDirectory() as name, _with_variables(config.variables):
        draft, locked = Path(name), {}
        for entry in config.entries:
            server, locked[entry.name] = await _ask(entry, _share(entry, policy), settings, name, folder)
            tools |= dict(_rules(server, entry, locked[entry.name].tools))
        servers = {entry.name: _declared(entry) for entry in config.entries}
        agent = {"version": 1, "name": "gateway", "policy": "policy.yaml", "mcp": servers, "tools": [*tools]}
        policy["tools"] = {tool: rule for tool, rule in tools.items() if rule}
        _write(draft / "agent.yaml", _AGENT_HEAD, agent | ({"sandbox": settings} if settings else {}))
        _write(draft / "policy.yaml", _POLICY_HEAD, policy)
        write_lock(draft / LOCK, locked)
        (draft / "manifest.json").write_bytes(Agent.load(draft / "agent.yaml").manifest().to_json().encode())
        folder.mkdir(parents=True, exist_ok=True)
        for each in FILES:
            (folder / each).write_bytes((draft / each).read_bytes())
    launched = {"governed": _launch(config, folder.resolve()), **config.disabled}
    notes = [*_notes(config, locked, tools), *([_UNCONFINED_NOTE] if unconfined else [])]
    return StarterFiles(FILES, {config.section: launched}, notes)


def _sandbox_settings(config: Config, unconfined: bool) -> dict[str, Any]:
    if unconfined:
        return {UNCONFINED: True}
    if any("command" in entry.declared for entry in config.entries):
        try:
            launcher()
        except NotStarted as error:
            raise InputError(error.message, f"To go on with none, add --unconfined. {_UNCONFINED_NOTE}") from None
    system = sorted({place for entry in config.entries for place in entry.system})
    return {"system": system} if system else {}


def _notes(config: Config, locked: Mapping[str, ServerOffer], tools: Mapping[str, dict[str, Any]]) -> Iterator[str]:
    for name in config.disabled:
        yield f"{inert(name)} is disabled, and was left as it is. It won't pass the gateway."
    for entry in config.entries:
        yield from entry.notes
        if "?" in entry.declared.get("url", ""):
            yield f"The URL of {entry.name} has a query. If that holds a key, don't commit agent.yaml."
        if entry.ignored:
            yield f"These settings of {entry.name} weren't carried over: {inert(', '.join(entry.ignored))}."
        for tool, why in locked[entry.name].left_out.items():
            yield f"{entry.name}'s tool {inert(tool)} is left out: {inert(why)}."
        rules = [tools[name_for(entry.name, each)] for each in locked[entry.name].tools]
        marks = {name: mark["is"] for rule in rules for name, mark in rule.get("arguments", {}).items()}
        if "url" in marks.values():
            yield f"{entry.name} takes URLs, and no host is granted. Add each to network.allow in policy.yaml. {_AGAIN}"
        if "command" in entry.declared and not entry.folders and any(map(_is_repository, marks)):
            where = "filesystem.read and filesystem.write, in policy.yaml and in its own policy in agent.yaml"
            yield f"{entry.name} was given no folder. Add each repository as /its/path/** to {where}. {_AGAIN}"


async def _ask(
    entry: Entry, policy: Any, settings: Mapping[str, Any], workspace: str, folder: Path
) -> tuple[McpServer, ServerOffer]:
    server = McpServer(entry.name, **entry.declared, policy=policy, lock=folder / LOCK)
    try:
        if "oauth" in entry.declared:
            await server.login()
        return server, await discover(declaration_of(server), (), settings, workspace, None)
    except ToolError as error:
        if isinstance(error, SignInWanted) and entry.declared.keys().isdisjoint({"oauth", "headers_env"}):
            entry.declared["oauth"] = True
            return await _ask(entry, policy, settings, workspace, folder)
        advice = f'{error.advice}\nNothing was written. To go on without it, give it "disabled": true.'
        raise ToolError(error.message, advice.strip()) from None


def _grants(config: Config, system: list[str], file: Path) -> dict[str, Any]:
    readable = sorted({pattern for entry in config.entries for pattern in _readable(entry)})
    writable = sorted({pattern for entry in config.entries for pattern in _writable(entry)})
    # In a system folder, only a deny with a whole path counts.
    beside_code = [path for place in system if os.path.exists(path := f"{place}/.env")]
    # The client's config holds the servers' secrets, and is what sends its calls through the gateway.
    reachable = [*system, *(folder for entry in config.entries for folder in entry.folders)]
    denied = [*_DENIED, *beside_code, *([_escaped(str(file))] if any(map(file.is_relative_to, reachable)) else [])]
    return {
        "version": 1,
        "filesystem": {"read": readable, "write": writable, "deny": denied},
        "network": {"allow": []},
        "environment": sorted(
            {name for each in config.entries if "command" in each.declared for name in each.variables}
        ),
    }


def _share(entry: Entry, policy: Any) -> list[Any] | None:
    if "command" not in entry.declared:
        return None
    files = {"read": _readable(entry), "write": _writable(entry)}
    return [policy, {"filesystem": files, "environment": sorted(entry.variables)}]


def _declared(entry: Entry) -> dict[str, Any]:
    return entry.declared | ({"policy": share} if (share := _share(entry, "policy.yaml")) else {})


def _readable(entry: Entry) -> list[str]:
    return [*_writable(entry), *map(_escaped, entry.read_files)]


def _writable(entry: Entry) -> list[str]:
    """A file's neighbours of the same name are its journal, or its next version."""
    folders = [_escaped(folder).rstrip("/") + "/**" for folder in entry.folders]
    return [*folders, *(_escaped(file) + "*" for file in entry.data_files)]


def _escaped(path: str) -> str:
    return re.sub(r"[*?\[]", r"[\g<0>]", path.replace(os.sep, "/"))


def _rules(server: McpServer, entry: Entry, pins: Pins) -> Iterator[tuple[str, dict[str, Any]]]:
    """Some paths aren't the workspace's: all, if the server was given no folder, and those within a repository."""
    for own_name, pin in pins.items():
        tool = LockedTool(declaration_of(server), own_name, pin)
        only_reads = pin.get("annotations", {}).get("readOnlyHint") is True
        access = "read_path" if only_reads else ["read_path", "write_path"]
        likely = lookalikes(executor_of(tool).schema.parameters)
        has_repository = any(map(_is_repository, likely))
        marks: dict[str, Any] = {}
        for name, kind in likely.items():
            is_ours = entry.folders and (_is_repository(name) or not has_repository)
            marks[name] = {"is": "url" if kind == "url" else access if is_ours else "text"}
        yield tool.name, ({} if only_reads else {"approval": "required"}) | ({"arguments": marks} if marks else {})


def _is_repository(argument: str) -> bool:
    return re.fullmatch(r"repo(sitory)?_?(path|dir|directory)", argument, re.IGNORECASE) is not None


def _launch(config: Config, folder: Path) -> dict[str, Any]:
    """A client may start it anywhere, and with any PATH."""
    places = {"workspace": "", "ledger": ".governed/ledger", "state": ".governed/state", "manifest": "manifest.json"}
    options = [word for option, place in places.items() for word in (f"--{option}", str(folder / place))]
    arguments = ["-P", "-m", "governed_cli", "mcp", "gateway", str(folder / "agent.yaml"), *options]
    return {"command": sys.executable, "args": arguments} | ({"env": config.variables} if config.variables else {})


def _write(file: Path, head: str, data: Mapping[str, Any]) -> None:
    class WithoutAliases(yaml.SafeDumper):
        def ignore_aliases(self, data: Any) -> bool:
            return True

    def listed(dumper: yaml.SafeDumper, items: list[Any]) -> yaml.Node:
        is_short = len(str(items)) < 90 and not any(isinstance(item, dict) for item in items)
        return dumper.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=is_short)

    WithoutAliases.add_representer(list, listed)
    text = yaml.dump(
        data, Dumper=WithoutAliases, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120
    )
    file.write_bytes((head + text).encode())


@contextmanager
def _with_variables(variables: Mapping[str, str]) -> Iterator[None]:
    """As the client will start the gateway."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
