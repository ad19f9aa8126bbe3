"""Changes that no manifest shows: to the trust file, the ceiling, and the source of tools. They pass, and are named."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from governed.errors import InputError
from governed.formats import document
from governed.manifest import Manifest
from governed.manifest.manifest import rulebook_of, walk
from governed.review.diff.edits import edits_between
from governed.review.gate.gate_report import Remark
from governed.review.gate.sources import Disk, GitRef, Source

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def file_edits(base: GitRef, file: str) -> Iterator[Remark]:
    """For the trust file or the ceiling."""
    if os.path.lexists(file) and not base.files(file):
        yield Remark(file, "it is new, and counts once it is merged")
    elif not os.path.lexists(file):
        yield Remark(file, "it is removed")
    elif os.path.realpath(file) != os.path.abspath(file):  # it could lead to a secret, which the report would quote
        yield Remark(file, "it lies behind a link, which the gate doesn't follow", fails=True)
    else:
        yield from (Remark(file, str(edit)) for edit in edits_between(_data(base, file), _data(Disk(), file)))


def source_edits(base: GitRef, manifests: Sequence[Manifest]) -> Iterator[Remark]:
    """Python files are parsed, and never run. So a definition is known only by its name."""
    roles = _roles(manifests)
    for file in (name for name in base.changed_files() if name.endswith(".py") and os.path.isfile(name)):
        old, new = _parsed(base, file) if base.files(file) else None, _parsed(Disk(), file)
        before, after = _definitions(old, roles), _definitions(new, roles)
        changed = [roles[name] for name, dump in after.items() if before.get(name) != dump]
        if changed:
            yield Remark(file, f"the source of {', '.join(changed)} {'has changed' if old else 'is new here'}")
        if old and after and _rest(old, roles) != _rest(new, roles):
            yield Remark(file, f"other code has changed beside {', '.join(roles[name] for name in after)}")


def _data(source: Source, file: str) -> Any:
    return document.parse(source.read(file), source.name(file)).data()


def _roles(manifests: Sequence[Manifest]) -> dict[str, str]:
    """By the name under which each may be defined: "the tool refund", "the interceptor check", and so on."""
    roles: dict[str, str] = {}
    for spec in (rulebook_of(agent).spec for each in manifests for agent in walk(each)):
        roles |= {name: f"the tool {name}" for name in spec.tools}
        for role, names in (("interceptor", spec.interceptors), ("hook", spec.hooks), ("guardrail", spec.guardrails)):
            for name in (each.partition("(")[0] for each in names or ()):  # its points follow in brackets
                roles[name.rpartition(".")[2]] = f"the {role} {name}"
    return roles


def _parsed(source: Source, file: str) -> ast.Module | None:
    try:
        return ast.parse(source.read(file))
    except (InputError, SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _definitions(module: ast.Module | None, roles: Mapping[str, str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for node in ast.walk(module) if module else ():
        if name := _name_of(node, roles):
            found[name] = found.get(name, "") + ast.dump(node)
    return found


def _rest(module: ast.Module | None, roles: Mapping[str, str]) -> list[str]:
    return [ast.dump(node) for node in (module.body if module else ()) if not _name_of(node, roles)]


def _name_of(node: ast.AST, roles: Mapping[str, str]) -> str | None:
    """Its own name, or the one that a decorator gives it."""
    if not isinstance(node, _DEFINITIONS):
        return None
    keywords = (it for each in node.decorator_list if isinstance(each, ast.Call) for it in each.keywords)
    given = [it.value.value for it in keywords if it.arg == "name" and isinstance(it.value, ast.Constant)]
    return next((str(name) for name in (*given, node.name) if name in roles), None)
