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
_NAMES_A_PLACE = re.compile(r"(?<!PYTHON)(?<!NODE_)(?<!LIBRARY_)(FILE|PATH|DIR|DIRECTORY|FOLDER|DB|CREDENTIALS)$", re.I)
_DATA_FILE = re.compile(r"\.(jsonl?|db|sqlite3?|duckdb)$", re.I)
_SETTINGS = re.compile(r"key|cred|cert|token|secret|config|setting|account", re.I)  # which a server only reads


@dataclass
class Entry:
    name: str
    declared: dict[str, Any]  # its keys in an agent file
    variables: dict[str, str] = field(default_factory=dict)  # with their values, which go into no file of ours
    folders: list[str] = field(default_factory=list)  # those that its arguments name
    system: list[str] = field(default_factory=list)  # where its program is
    ignored: list[str] = field(default_factory=list)  # keys that only the client understands
    data_files: list[str] = field(default_factory=list)  # those that its arguments or variables name, and it may write
    read_files: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # for the user


@dataclass
class Config:
    section: str
    entries: list[Entry] = field(default_factory=list)
    disabled: dict[str, Any] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)


def read_config(file: str, home: Path = Path()) -> Config:
    """`home` is the gateway's folder, for the data of a server that would keep it beside its own code."""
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
        _keep_data_in(home, entry)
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
    entry = Entry(name, {"command": [*program, *arguments]}, variables, system=system)
    for value in values:
        _grant(entry, "", value)
    for variable, value in variables.items():
        if _NAMES_A_PLACE.search(variable) and _grant(entry, variable, value):
            entry.notes.append(f"{name} is granted {inert(value)}, which its {inert(variable)} names.")
    return entry


def _grant(entry: Entry, variable: str, value: str) -> bool:
    """Whether the value names a place, which the server is then granted."""
    if not os.path.isabs(value) or any(Path(value).is_relative_to(each) for each in entry.system if variable):
        return False
    path = os.path.realpath(value)
    if os.path.isdir(path):
        entry.folders.append(path)
    elif _DATA_FILE.search(path) and not _SETTINGS.search(f"{variable} {os.path.basename(path)}"):
        entry.data_files.append(path)
    elif variable and os.path.isfile(path):
        entry.read_files.append(path)
    else:
        return False
    return True


def _keep_data_in(home: Path, entry: Entry) -> None:
    """The official memory server writes beside its code unless it is told otherwise."""
    script = next((word for word in entry.declared.get("command", ()) if "server-memory" in word), None)
    if script is None or "MEMORY_FILE_PATH" in entry.variables:
        return
    so_far = Path(script).resolve().with_name("memory.jsonl")
    entry.variables["MEMORY_FILE_PATH"] = file = str(so_far if so_far.exists() else home / f"{entry.name}.jsonl")
    entry.data_files.append(file)
    entry.notes.append(f"{entry.name} keeps its memory in {inert(file)}.")


def _absolute(word: str, start: Path) -> str:
    """The gateway starts a server in another folder than the client did."""
    path = os.path.normpath(start / os.path.expanduser(word))
    looks_like_one = word.startswith("~") or "." in word or "/" in word  # `build` may be a subcommand
    return path if looks_like_one and not os.path.isabs(word) and os.path.exists(path) else word


def _plain(name: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_-")[:40]
    return plain if plain[:1].isalpha() else f"server{plain}"
