"""What a manifest says about a sandbox, and the agent's `sandbox` settings from which that comes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from governed import limits
from governed.formats.canonical import exact
from governed.formats.node import DocumentNode
from governed.policy.globs import is_literal
from governed.policy.paths import PathPattern
from governed.policy.policy_spec import PolicySpec
from governed.policy.system import SYSTEM
from governed.policy.system import UNCONFINED as UNCONFINED
from governed.policy.tool_spec import Enforcement, SandboxSpec

PROGRAM_FOLDERS = ("/usr/local/bin", "/usr/bin", "/bin")

_MEMORY_MIB = 2048
_LEAST_MEMORY_MIB = 32


def read_settings(node: DocumentNode) -> dict[str, Any]:
    """The agent's `sandbox` mapping, checked. Reading the result gives it back."""
    keys = node.mapping(("system", "memory_mib", "processes", "scratch_mib", "timeout", UNCONFINED))
    settings: dict[str, Any] = {}
    if "system" in keys:
        settings["system"] = sorted({_system_folder(item) for item in keys["system"].items()})
    if "memory_mib" in keys:
        settings["memory_mib"] = keys["memory_mib"].count()
        if not _LEAST_MEMORY_MIB <= settings["memory_mib"] <= limits.MIB * 1024:
            keys["memory_mib"].fail(f"`memory_mib` must be from {_LEAST_MEMORY_MIB} to {limits.MIB * 1024:,}")
    for key in sorted(keys.keys() & {"processes", "scratch_mib"}):
        settings[key] = keys[key].count(least=1)
        if settings[key] > limits.MIB * 1024:
            keys[key].fail(f"`{key}` may be at most {limits.MIB * 1024:,}")
    if "timeout" in keys:
        settings["timeout"] = exact(seconds := keys["timeout"].number())
        if not 0 < seconds < 1e9:
            keys["timeout"].fail("`timeout` must be a positive number of seconds")
    if UNCONFINED in keys and keys[UNCONFINED].boolean():
        settings[UNCONFINED] = True
    return settings


def terms_of(settings: Mapping[str, Any], layers: Iterable[PolicySpec] = ()) -> SandboxSpec:
    """The `sandbox` field for a process that runs under these layers."""
    system = sorted({*SYSTEM, *settings.get("system", ())})
    if settings.get(UNCONFINED):
        return SandboxSpec(system=system, unsafe_unconfined=True)
    denies = {text for layer in layers for text in layer.filesystem.deny}
    held_at_start = sorted(f"filesystem.deny {text}" for text in denies if not _names_one_place(text))
    return SandboxSpec(
        system=system,
        memory_mib=settings.get("memory_mib", _MEMORY_MIB),
        processes=settings.get("processes"),
        scratch_mib=settings.get("scratch_mib"),
        held_at_start=held_at_start,
    )


def enforcement_of(terms: SandboxSpec) -> Enforcement:
    level = "arguments" if terms.unsafe_unconfined else "kernel"
    return Enforcement(files=level, network=level)


def search_path(terms: SandboxSpec) -> list[str]:
    """Where programs are found. The folders that the agent adds come first."""
    added = [folder for folder in terms.system if folder not in SYSTEM]
    return [*(place for folder in added for place in (f"{folder}/bin", folder)), *PROGRAM_FOLDERS]


def installation_of(program: str) -> str:
    """The folder that a program needs in `sandbox.system`: as a rule, the one that holds its `bin` and its `lib`."""
    prefix = Path(program).parent.parent
    is_own = Path(program).parent.name == "bin" and not (Path.home() / ".local").is_relative_to(prefix)
    return str(prefix) if is_own else program


def _names_one_place(deny: str) -> bool:
    return all(map(is_literal, PathPattern.parse(deny, deny=True).segments[:-1]))


def _system_folder(node: DocumentNode) -> str:
    text = node.text().removesuffix("/**").rstrip("/")
    try:
        pattern = PathPattern.parse(text, deny=False)
    except ValueError as error:
        node.fail(f"this system folder can't be used: {error}")
    if not text.startswith("/") or ":" in text or not pattern.segments or not all(map(is_literal, pattern.segments)):
        node.fail("a system folder is an absolute path with no wildcard or colon", "Write, for example, /opt/node.")
    if pattern.segments[0] in ("proc", "sys", "dev"):
        node.fail(f"/{pattern.segments[0]} is never open to a sandbox")
    return "/" + "/".join(pattern.segments)
