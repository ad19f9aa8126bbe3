"""`@tool(sandbox=True)`: the function runs in a new interpreter, inside the sandbox. `isolated` is the other side.

Arguments go in as a pickle. The result comes back as JSON, since nothing that the sandbox says is trusted.
"""

from __future__ import annotations

import os
import pickle
import site
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import orjson

from governed import limits
from governed.errors import ToolError
from governed.tools.child_process import run_program
from governed.tools.context import Permit

_HERE = os.path.dirname(os.path.realpath(__file__))
_SCRIPT = os.path.join(_HERE, "isolated.py")


async def run_isolated(permit: Permit, function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    installed = _installed()
    modules = dict(_own_modules(tuple(os.path.join(folder, "") for folder in installed)))
    sandbox, withheld = permit.sandbox()
    sandbox = replace(sandbox, code=[*installed, *filter(None, (file for file, _ in modules.values()))])
    search = [folder for folder in sys.path if os.path.join(os.path.realpath(folder), "").startswith(installed)]
    # The second pickle may name the user's classes, so it is read only once they can be imported.
    request = pickle.dumps((search, modules, function.__module__, function.__qualname__)) + pickle.dumps(arguments)
    command = [sys.executable, "-I", "-B", "-X", "utf8", _SCRIPT]
    ended = await run_program(command, sandbox, input=request, most=limits.SANDBOX_OUTPUT_BYTES)
    permit.advice = ended.advice
    try:
        reply = orjson.loads(ended.output.data)
    except orjson.JSONDecodeError:
        reply = None
    if isinstance(reply, dict) and "result" in reply:
        return reply["result"]
    if isinstance(reply, dict) and "error" in reply:
        raise ToolError(f"{reply['error']} {withheld}".strip(), no_effect=reply.get("no_effect") is True)
    last_words = ended.errors.text.strip().rpartition("\n")[2][:500]
    cause = f"The sandboxed function ended with status {ended.status} and no result."
    raise ToolError(ended.stopped or f"{cause} {last_words}".strip())


def _installed() -> tuple[str, ...]:
    """The interpreter, the installed packages and Governed. Never a whole prefix, which may be a project's folder."""
    parts = ("bin", "lib", "lib64", "pyvenv.cfg")
    places = [os.path.join(prefix, part) for prefix in (sys.prefix, sys.base_prefix) for part in parts]
    places += [sys.executable, os.path.dirname(_HERE), *site.getsitepackages(), site.getusersitepackages()]
    return tuple(sorted({os.path.realpath(place) for place in places}))


def _own_modules(installed: tuple[str, ...]) -> Iterator[tuple[str, tuple[str | None, bool]]]:
    """Each other module that is loaded here: its file, and whether it is a package. Their folders stay closed."""
    for name, module in list(sys.modules.items()):
        fields = getattr(module, "__dict__", {})
        file, is_package = fields.get("__file__"), "__path__" in fields
        if name == "governed" or (isinstance(file, str) and not file.startswith(installed)):
            if os.path.isfile(file := os.path.realpath(str(file))):
                yield name, (file, is_package)
        elif file is None and is_package and not any(str(each).startswith(installed) for each in fields["__path__"]):
            yield name, (None, True)  # a folder with no __init__.py
