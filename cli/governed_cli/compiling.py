"""Compiles an agent in a process of its own, so that none of its code runs in the one that judges it.

Run as a module, this is that process.
"""

from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from governed.errors import GovernedError, InputError
from governed.formats import strict_json
from governed.formats.node import Place
from governed.formats.text import read_text
from governed.manifest import Manifest
from governed.manifest.manifest import manifest_from_data, rulebook_of


class SourceMap(msgspec.Struct, frozen=True):
    """Where each rule was written, which no manifest holds."""

    layers: dict[str, dict[str, Place]]
    children: dict[str, SourceMap]


def compile_apart(agent: str, profile: str | None) -> Manifest:
    """Only bytes come back, and they are checked as any manifest's are."""
    with TemporaryDirectory() as folder:
        answer = Path(folder, "answer.json")
        command = [sys.executable, "-P", "-m", __name__, str(answer), agent, *([profile] if profile else [])]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if not answer.exists():
            said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise InputError(f"{agent} didn't compile: {said or f'its process ended with status {done.returncode}'}")
        try:
            data = strict_json.loads(read_text(answer, "MANIFEST_BYTES"))
            if "error" in data:
                raise InputError(*map(str, data["error"]))
            manifest = manifest_from_data(data["manifest"], agent)
            return _with_sources(manifest, msgspec.convert(data["sources"], SourceMap))
        except (ValueError, LookupError, TypeError, msgspec.ValidationError):
            raise InputError(f"{agent} didn't compile: its process gave no manifest") from None


def _source_map(manifest: Manifest) -> SourceMap:
    children = {name: _source_map(child) for name, child in manifest.children.items()}
    return SourceMap(dict(rulebook_of(manifest).sources), children)


def _with_sources(manifest: Manifest, sources: SourceMap) -> Manifest:
    children = {name: _with_sources(child, sources.children[name]) for name, child in manifest.children.items()}
    return Manifest(rulebook_of(manifest).data, children, sources.layers)


def _answer(agent: str, profile: str | None = None) -> dict[str, Any]:
    from governed_cli.agents import load_agent

    try:
        manifest = load_agent(agent, profile).manifest()
    except GovernedError as error:
        return {"error": [error.message, error.advice]}
    return {"manifest": manifest.to_dict(), "sources": msgspec.to_builtins(_source_map(manifest))}


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(json.dumps(_answer(*sys.argv[2:])))
