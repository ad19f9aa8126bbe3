"""Finds where a server's program is installed, so that its sandbox can be given just that to read."""

from __future__ import annotations

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from governed.formats.text import quoted
from governed.policy.tool_spec import SandboxSpec
from governed.sandbox.settings import search_path

FETCHERS = ("npx", "uvx")

_FETCHING = "would fetch and run code that nobody has reviewed, and its package isn't installed"


def located(words: Sequence[str]) -> tuple[list[str], list[str], list[str]]:
    """The program, its arguments, and the places that it needs. Raises `LookupError` with a cause and advice."""
    launcher, arguments = Path(words[0]).name.removesuffix(".cmd").removesuffix(".exe"), list(words[1:])
    if launcher in ("docker", "podman"):
        raise LookupError("a container runs outside any sandbox of ours", "Start it yourself, and give its `url`.")
    program = [words[0]]
    if launcher in FETCHERS:
        while arguments and arguments[0] in ("-y", "--yes", "-q", "--quiet"):
            del arguments[0]
        if not arguments or arguments[0].startswith("-"):
            raise LookupError(f"the options of {launcher} aren't understood", "Install it, and name its program.")
        program = (_npm_program if launcher == "npx" else _uv_program)(arguments.pop(0))
    if (path := shutil.which(program[0])) is None:
        raise LookupError(f"there is no program {quoted(program[0])}", "Install it, or give its whole path.")
    program[0] = os.path.abspath(path)
    scripts = [word for word in (*program[1:], *arguments[:1]) if re.search(r"^/.*\.([cm]?js|ts|py)$", word)]
    places = {place for each in (program[0], *_interpreter(path)) for place in _installation(Path(each))}
    places |= {_project(Path(script).resolve()) for script in scripts}
    return program, arguments, sorted(str(each) for each in places if not each.is_relative_to("/usr"))


def how_to_start(words: Sequence[str], system: Sequence[str]) -> str:
    """What an agent file needs for a command that works in the user's shell, and not in the sandbox."""
    try:
        program, arguments, places = located(words)
    except LookupError as error:
        return str(error.args[1])
    missing = [place for place in places if place not in system]
    searched = os.pathsep.join(search_path(SandboxSpec(system=[*system, *missing])))
    can_stay = Path(words[0]).name not in FETCHERS and shutil.which(words[0], path=searched)
    changes = [] if can_stay else [f"make its `command` {json.dumps([*program, *arguments])}"]
    changes += [f"add {json.dumps(missing)} to the agent's `sandbox.system`"] if missing else []
    return f"To start the copy that is installed here, {', and '.join(changes)}." if changes else ""


def _npm_program(wanted: str) -> list[str]:
    """The copy that npx has fetched already, or else a global one."""
    name, _, version = wanted.rpartition("@") if "@" in wanted[1:] else (wanted, "", "")
    cache = Path(os.environ.get("npm_config_cache") or Path.home() / ".npm")  # noqa: SIM112
    stores = sorted(cache.glob("_npx/*/node_modules"), key=os.path.getmtime, reverse=True)
    for store in (*stores, *_global_stores()):
        with suppress(OSError, ValueError, KeyError):
            package = json.loads((store / name / "package.json").read_bytes())
            scripts = package["bin"] if isinstance(package["bin"], dict) else {"": package["bin"]}
            if scripts and (not version[:1].isdigit() or f"{package['version']}.".startswith(f"{version}.")):
                return ["node", str(store / name / scripts.get(Path(name).name, next(iter(scripts.values()))))]
    raise LookupError(f"npx {_FETCHING}", f"Run `npm install --global {wanted}`, then try again.")


def _global_stores() -> list[Path]:
    """npm's prefix isn't always Node's own: Debian's is /usr/local, and many people set one in their home."""
    prefixes = [os.environ.get(name) for name in ("npm_config_prefix", "NPM_CONFIG_PREFIX")]
    prefixes += [os.path.dirname(folder.rstrip("/")) for folder in os.get_exec_path() if os.path.isabs(folder)]
    on_windows = [Path(os.environ["APPDATA"], "npm", "node_modules")] if "APPDATA" in os.environ else []
    return [*(Path(prefix, "lib", "node_modules") for prefix in prefixes if prefix), *on_windows]


def _uv_program(wanted: str) -> list[str]:
    name = re.split(r"[@=<>\[]", wanted)[0]
    if not shutil.which(name):
        raise LookupError(f"uvx {_FETCHING}", f"Run `uv tool install {wanted}`, then try again.")
    return [name]


def _interpreter(path: str) -> list[str]:
    with suppress(OSError), open(path, "rb") as stream:
        if found := re.match(rb"#! ?(?:\S*/env )?(\S+)", stream.read(512)):
            return [*filter(None, [shutil.which(os.fsdecode(found[1]))])]
    return []


def _installation(program: Path) -> Iterator[Path]:
    """A virtual environment needs both the folder of its link and that of the link's target."""
    for each in (program.parent.resolve() / program.name, program.resolve()):
        prefix = each.parent.parent
        if each.parent.name == "bin" and (prefix / "lib").is_dir() and not _is_shared(prefix):
            yield prefix
        elif not each.is_symlink():
            yield _project(each)


def _project(file: Path) -> Path:
    if "node_modules" in file.parts:
        return Path(*file.parts[: file.parts.index("node_modules") + 1])
    roots = (
        each for each in file.parents if any((each / name).exists() for name in ("package.json", "pyproject.toml"))
    )
    return next((root for root in roots if not _is_shared(root)), _with_neighbours(file))


def _with_neighbours(script: Path) -> Path:
    """To import a file beside it, a script must be able to list its folder."""
    has_neighbours = any(each != script for each in script.parent.glob(f"*{script.suffix}")) or any(
        script.parent.glob("*/__init__.py")
    )
    is_script = script.suffix in (".py", ".js", ".mjs", ".cjs")
    return script.parent if is_script and has_neighbours and not _is_shared(script.parent) else script


def _is_shared(folder: Path) -> bool:
    """It holds much more than one program."""
    common = [Path.home() / name for name in (".local", "Desktop", "Documents", "Downloads")]
    return any(each.resolve().is_relative_to(folder) for each in (*common, Path(tempfile.gettempdir())))
