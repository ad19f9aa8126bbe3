"""Imports what `module:attribute` names, looking first in a given folder."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from functools import reduce
from hashlib import sha256
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from governed.errors import BuildError, GovernedError, suggest
from governed.formats.text import quoted


def import_object(reference: str, folder: Path) -> Any:
    name, _, attribute = reference.rpartition(":")
    if name.endswith(".py"):
        folder, name = (folder / name).parent, Path(name).stem
    if not name or not attribute:
        raise BuildError(f"{quoted(reference)} isn't of the form module:attribute")
    try:
        module = _import(name, str(folder.absolute()))
    except GovernedError:
        raise
    except (Exception, SystemExit) as error:
        raise BuildError(f"{quoted(name)} can't be imported: {type(error).__name__}: {error}") from error
    try:
        return reduce(getattr, attribute.split("."), module)
    except AttributeError:
        public = [each for each in vars(module) if not each.startswith("_")]
        raise BuildError(f"{name} has no {quoted(attribute)}", suggest(attribute, public)) from None


def _import(name: str, folder: str) -> ModuleType:
    top, dot, rest = name.partition(".")
    importlib.invalidate_caches()
    if folder not in sys.path:
        sys.path.append(folder)  # for what the module imports later, as it runs
    sys.path.insert(0, folder)
    try:
        local, loaded = PathFinder.find_spec(top, [folder]), sys.modules.get(top)
        if local and local.origin and loaded and getattr(loaded, "__file__", None) != local.origin:
            top = _load_apart(top, local.origin)  # two agents in one process may each have a `tools.py`
        return importlib.import_module(top + dot + rest)
    finally:
        sys.path.remove(folder)


def _load_apart(name: str, file: str) -> str:
    alias = f"{name}_{sha256(file.encode()).hexdigest()[:8]}"
    if alias not in sys.modules and (spec := importlib.util.spec_from_file_location(alias, file)) and spec.loader:
        sys.modules[alias] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[alias]
            raise
    return alias
