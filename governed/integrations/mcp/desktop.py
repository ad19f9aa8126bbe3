"""Reads the servers in a desktop client's config, in the spellings of Claude, Cursor, VS Code and their like."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from governed.formats import document
from governed.formats.node import DocumentNode
from governed.formats.text import inert, read_text
from governed.integrations.mcp.programs import located

_STRING = r'("(?:[^"\\\n]|\\.)*")'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?\*/", re.S)
_LAST_COMMA = re.compile(_STRING + r"|,(?=\s*[}\]])")
_KEYS = {"command", "args", "cwd", "env", "url", "serverUrl", "httpUrl", "headers"}
_KEYS |= {"type", "transport", "disabled", "enabled"}


@dataclass
class Entry:
    name: str
    declared: dict[str, Any]  # its keys in an agent file
    variables: dict[str, str] = field(default_factory=dict)  # with their values, which go into no file of ours
    folders: list[str] = field(default_factory=list)  # those that its arguments name
    system: list[str] = field(default_factory=list)  # where its program is
    ignored: list[str] = field(default_factory=list)  # keys that only the client understands


@dataclass
class Config:
    section: str
    entries: list[Entry] = field(default_factory=list)
    disabled: dict[str, Any] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)


def read_config(file: str) -> Config:
    text = read_text(file)
    for pattern in (_COMMENT, _LAST_COMMA):  # editors allow both
        text = pattern.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
    root = document.parse(text.replace("\t", " "), file)
    keys = root.mapping()
    keys = keys["mcp"].mapping() if "mcp" in keys and "mcpServers" not in keys else keys
    config = Config("servers" if "servers" in keys and "mcpServers" not in keys else "mcpServers")
    for name, node in keys[config.section].mapping().items() if config.section in keys else ():
        if _is_off(node.mapping()):
            config.disabled[name] = node.data()
            continue
        entry = _entry(_plain(name), node, Path(file).absolute().parent)
        entry.ignored = [key for key in node.mapping() if key not in _KEYS]
        if any(entry.name == other.name for other in config.entries):
            node.fail(f"two servers would both be named {entry.name}", "Rename one.")
        for variable, value in entry.variables.items():
            if config.variables.setdefault(variable, value) != value:
                node.fail(f"two servers give {inert(variable)} different values", "Make a gateway for each.")
        config.entries.append(entry)
    return config if config.entries else root.fail("no server is listed under `mcpServers` or `servers`")


def _is_off(keys: dict[str, DocumentNode]) -> bool:
    return ("disabled" in keys and keys["disabled"].boolean()) or ("enabled" in keys and not keys["enabled"].boolean())


def _entry(name: str, node: DocumentNode, folder: Path) -> Entry:
    keys = node.mapping()
    if "command" in keys:
        return _local(name, keys, folder)
    if (url := keys.get("url") or keys.get("serverUrl") or keys.get("httpUrl")) is None:
        node.fail(f"the server {name} has no `command` and no `url`")
    kind = keys.get("type") or keys.get("transport")
    is_sse = kind.text() == "sse" if kind else url.text().partition("?")[0].rstrip("/").endswith("/sse")
    entry = Entry(name, {"url": url.text()} | ({"transport": "sse"} if is_sse else {}))
    for header, value in keys["headers"].mapping().items() if "headers" in keys else ():
        variable = _plain(f"{name}_{header}").replace("-", "_").upper()
        entry.variables[variable] = value.text()
        entry.declared.setdefault("headers_env", {})[header] = variable
    return entry


def _local(name: str, keys: dict[str, DocumentNode], folder: Path) -> Entry:
    words = [keys["command"].text(), *(keys["args"].texts() if "args" in keys else ())]
    if unknown := next((word for word in words if "${" in word), None):
        keys["command"].fail(f"the server {name} has the placeholder {inert(unknown)}", "Write its value out.")
    start = folder / os.path.expanduser(keys["cwd"].text()) if "cwd" in keys else folder
    try:
        program, arguments, system = located([_absolute(word, start) for word in words])
    except LookupError as error:
        keys["command"].fail(f"the server {name}: {error.args[0]}", error.args[1])
    given = keys["env"].mapping() if "env" in keys else {}
    variables = {variable: value.text() for variable, value in given.items() if variable != "PATH"}
    values = [word.partition("=")[2] if word.startswith("-") else word for word in arguments]
    folders = [os.path.realpath(value) for value in values if os.path.isabs(value) and os.path.isdir(value)]
    return Entry(name, {"command": [*program, *arguments]}, variables, folders, system)


def _absolute(word: str, start: Path) -> str:
    """The gateway starts a server in another folder than the client did."""
    path = os.path.normpath(start / os.path.expanduser(word))
    looks_like_one = word.startswith("~") or "." in word or "/" in word  # `build` may be a subcommand
    return path if looks_like_one and not os.path.isabs(word) and os.path.exists(path) else word


def _plain(name: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_-")[:40]
    return plain if plain[:1].isalpha() else f"server{plain}"
