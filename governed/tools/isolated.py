"""Runs as a script inside the sandbox: imports one function, calls it, and writes what came of it as JSON."""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import pickle
import sys
from collections.abc import Callable, Mapping
from functools import reduce
from importlib.machinery import ModuleSpec
from typing import Any

_MAIN = "__governed_main__"  # under this name, a script's `if __name__ == "__main__":` block doesn't run


class _OwnModules:
    """Finds the user's modules by file, since their folders can't be listed."""

    def __init__(self, modules: Mapping[str, tuple[str | None, bool]]) -> None:
        self._modules = modules

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if (found := self._modules.get("__main__" if name == _MAIN else name)) is None:
            return None
        file, is_package = found
        if file is None:
            return ModuleSpec(name, None, is_package=True)
        folders = [os.path.dirname(file)] if is_package else None
        return importlib.util.spec_from_file_location(name, file, submodule_search_locations=folders)


class _Arguments(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(_MAIN if module == "__main__" else module, name)


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what the function prints is no part of the reply
    search, modules, module, name = pickle.load(sys.stdin.buffer)
    sys.path += [folder for folder in search if folder not in sys.path]
    sys.meta_path.insert(0, _OwnModules(modules))

    from pydantic_core import to_json

    from governed.errors import ToolError

    try:
        result = _call(_function(module, name), _Arguments(sys.stdin.buffer).load())
        reply = to_json({"result": result}, fallback=str, bytes_mode="base64", inf_nan_mode="strings")
    except (Exception, SystemExit) as error:
        told = str(error) if isinstance(error, ToolError) else f"{type(error).__name__}: {error}"
        no_effect = isinstance(error, ToolError) and error.no_effect
        reply = json.dumps({"error": told.encode(errors="replace").decode(), "no_effect": no_effect}).encode()
    replies.write(reply)
    replies.close()
    os._exit(0)  # without waiting for its threads


def _function(module: str, name: str) -> Callable[..., Any]:
    found: Any = reduce(getattr, name.split("."), importlib.import_module(_MAIN if module == "__main__" else module))
    function: Callable[..., Any] = getattr(found, "run", found)  # the name is the tool's, as a rule
    return function


def _call(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    result = function(**arguments)
    if hasattr(result, "__await__"):
        import asyncio

        return asyncio.run(result)
    return result


if __name__ == "__main__":
    main()
