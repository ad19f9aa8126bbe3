"""Turns a call's validated arguments into facts. This looks at the file system, which `decide` never does."""

from __future__ import annotations

import ntpath
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, time
from decimal import Decimal
from enum import Enum
from functools import partial
from pathlib import Path, PurePath
from typing import Any
from uuid import UUID

from governed import limits
from governed.policy.arguments import Constraint, as_number
from governed.policy.facts import ACCESS, CallFacts, PathFact, UrlFact, Value
from governed.policy.network import METHODS, Address
from governed.policy.paths import Workspace
from governed.policy.principal import Principal
from governed.policy.provenance import occurs
from governed.policy.rules import Rules
from governed.policy.shape import Shape
from governed.policy.value_search import Found, replace_at, values_at

_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_IS_WINDOWS = os.name == "nt"
# Windows drops a name's final dots and spaces, reads `name:stream` as the file itself, and `NUL.txt` as a device.
_WINDOWS_ALIAS = re.compile(
    r".*[. ]|.*:.*|(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[1-9¹²³]) *(\..*)?", re.IGNORECASE
)
_SHORT_NAME = re.compile(r"/[^/.~]{1,6}~\d{1,6}(?:\.[^/.]{1,3})?(?:/|$)")

Sources = Mapping[str, Sequence[str]]  # the texts that `from:` may trust, under "user" or a tool's name


def workspace_at(
    root: str | os.PathLike[str], unreadable: Iterable[str] = (), unwritable: Iterable[str] = ()
) -> Workspace:
    return Workspace(real(root), real(os.path.expanduser("~")), map(real, unreadable), map(real, unwritable))


def real(path: str | os.PathLike[str]) -> str:
    return os.path.realpath(path).replace(os.sep, "/")


def gather(
    rules: Rules,
    arguments: dict[str, Any],
    workspace: Workspace,
    principal: Principal | None = None,
    sources: Sources | None = None,
    shape: Shape | None = None,
) -> tuple[CallFacts, dict[str, Any]]:
    """The facts, without counts or labels, and the arguments as the executor must get them.

    `shape` is the executor's own, where validation makes more of the arguments than JSON data.
    """
    shape = shape or rules.shape
    resources = _Resources(rules, shape, workspace)
    values = {}
    name = ""
    try:
        for name in rules.resources:
            arguments = resources.add(arguments, name)
        for name in sorted({*rules.tested, *rules.recorded}):
            found = map(value_of, values_at(shape, arguments, name))
            constraints = rules.tested.get(name, ())
            values[name] = tuple(_tested(each, constraints, principal, sources or {}) for each in found)
    except ValueError as error:
        return resources.facts({}, unusable=f"The argument {name} can't be used: {error}."), arguments
    return resources.facts(values), arguments


def resolve(path: str, workspace: Workspace) -> tuple[str, str]:
    """A path as given and as resolved, both absolute. Raises `ValueError`."""
    if len(path) > limits.PATH_CHARACTERS:
        raise ValueError(f"its length {limits.over('PATH_CHARACTERS')}")
    if _UNSAFE.search(path):
        raise ValueError("it holds a control character")
    if path == "~" or path.startswith(("~/", f"~{os.sep}")):
        path = workspace.home + path[1:]
    if _IS_WINDOWS and _has_windows_alias(path):
        raise ValueError("Windows would read it as another name, a stream or a device")
    joined = os.path.join(workspace.root, path)
    given = os.path.normpath(joined).replace(os.sep, "/")
    if not _IS_WINDOWS and ".." not in path and not _has_link(given):
        return given, given
    resolved = real(joined)
    # At a loop of links `realpath` gives up, and leaves the rest of the path unresolved.
    if _UNSAFE.search(resolved) or (not _IS_WINDOWS and _has_link(resolved)):
        raise ValueError("it leads through a link that can't be resolved")
    if _IS_WINDOWS and _SHORT_NAME.search(resolved):  # `realpath` spells out those that exist
        raise ValueError("it holds what may be the short name of another file")
    return given, resolved


def resolve_under(rules: Rules, path: str, workspace: Workspace) -> tuple[str, str]:
    """As `resolve`. On Windows it also refuses a path that a deny or a label misses only for want of a drive."""
    spellings = resolve(path, workspace)
    if _IS_WINDOWS:
        restrictions = [*(layer.path_denies for layer in rules.layers), *(paths for _, paths in rules.path_labels)]
        for paths in filter(None, restrictions):
            if pattern := next(filter(None, (paths.missed_for_its_drive(each) for each in spellings)), None):
                raise ValueError(f"the pattern {pattern} names no drive; write `/*{pattern}` for every drive")
    return spellings


def _has_windows_alias(path: str) -> bool:
    names = re.split(r"[/\\]", ntpath.splitdrive(path)[1])
    return any(_WINDOWS_ALIAS.fullmatch(name) for name in names if name not in (".", ".."))


def _has_link(path: str) -> bool:
    """Much cheaper than `realpath`, and most paths have none."""
    end = 0
    while end >= 0:
        end = path.find("/", end + 1)
        try:
            os.readlink(path if end < 0 else path[:end])
        except (FileNotFoundError, NotADirectoryError):
            break
        except OSError:
            continue
        return True
    return path.startswith("//")


class _Resources:
    """Collects the paths, URLs and commands of one call."""

    def __init__(self, rules: Rules, shape: Shape, workspace: Workspace) -> None:
        self._rules = rules
        self._shape = shape
        self._workspace = workspace
        self._paths: list[PathFact] = []
        self._urls: list[UrlFact] = []
        self._commands: list[Value] = []
        self._empty: list[str] = []

    def add(self, arguments: dict[str, Any], name: str) -> dict[str, Any]:
        """Takes in one marked argument. Returns the arguments, with that one spelled as it was checked."""
        kinds = self._rules.resources[name]
        is_own = name in self._rules.spec.resources
        found_before = len(self._paths) + len(self._urls)
        if accesses := [access for kind, access in ACCESS.items() if kind in kinds]:
            add_path = partial(self._add_path, name, accesses)
            arguments = _replace_marked(self._shape, arguments, name, add_path, is_own)
        if "url" in kinds:
            add_url = partial(self._add_url, name, arguments)
            arguments = _replace_marked(self._shape, arguments, name, add_url, is_own)
        if name in self._rules.always_marked and len(self._paths) + len(self._urls) == found_before:
            self._empty.append(name)
        if "command" in kinds:
            self._add_command(values_at(self._shape, arguments, name))
        return arguments

    def facts(self, values: Mapping[str, tuple[Value, ...]], unusable: str = "") -> CallFacts:
        return CallFacts(
            self._workspace,
            paths=tuple(self._paths),
            urls=tuple(self._urls),
            commands=tuple(self._commands),
            values=values,
            unusable=unusable,
            empty=tuple(self._empty),
        )

    def _add_path(self, name: str, accesses: Sequence[str], value: object) -> str | Path:
        if not isinstance(value, (str, PurePath)):
            raise ValueError("it isn't a path")
        given, resolved = resolve_under(self._rules, os.fspath(value), self._workspace)
        self._paths += [PathFact(name, access, given, resolved) for access in accesses]
        return resolved if isinstance(value, str) else Path(resolved)

    def _add_url(self, name: str, arguments: dict[str, Any], value: Any) -> Any:
        address, spelled = Address.parse(str(value))
        self._urls.append(UrlFact(name, _method(self._rules, arguments), address))
        return spelled if isinstance(value, str) else type(value)(spelled)

    def _add_command(self, argv: Sequence[Any]) -> None:
        if not all(isinstance(word, str) and "\0" not in word for word in argv):
            raise ValueError("it isn't a list of strings")
        matches = (layer.commands.match(argv) for layer in self._rules.layers if layer.commands)
        holds = frozenset(f"command:{pattern}" for pattern in matches if pattern)
        self._commands.append(Value("\0".join(argv), holds, opaque=True))


def _replace_marked(
    shape: Shape, arguments: dict[str, Any], name: str, checked: Callable[[Any], Any], is_own: bool
) -> Any:
    """Every value under a marked name is checked, but for those that are declared as something else beside it.

    That is the line number in `tuple[ReadPath, int]`, and the model in `ReadPath | Model` if the tool set the mark.
    """
    has_text = False
    passed_over = []

    def change(found: Found) -> Any:
        nonlocal has_text
        value = found.value
        if value is None:
            return None
        is_other = found.is_declared_otherwise and not isinstance(value, (str, PurePath))
        if is_other and (is_own or isinstance(value, (int, float))):
            passed_over.append(value)
            return value
        has_text = True
        return checked(value)

    changed = replace_at(shape, arguments, name, change)
    if passed_over and not has_text and not is_own:
        raise ValueError("it isn't a path or URL")
    return changed


def _method(rules: Rules, arguments: dict[str, Any]) -> str | None:
    for name, kinds in rules.resources.items():
        if "http_method" in kinds:
            if (method := arguments.get(name)) not in METHODS:
                raise ValueError("its method isn't known")
            return str(method)
    return None


def value_of(data: Any) -> Value:
    """A Python value as rules compare it. Numbers are exact; one that isn't finite is no number."""
    if isinstance(data, Enum):
        data = data.value
    if data is None or isinstance(data, bool | str):
        return Value(data)
    if isinstance(data, int | float | Decimal):
        number = as_number(text := str(data))
        if number is not None and max(len(text), abs(number.adjusted())) <= limits.NUMBER_DIGITS:
            return Value(number)
    elif isinstance(data, date | time):
        return Value(data.isoformat())
    elif isinstance(data, PurePath | UUID):
        return Value(str(data))
    return Value(type(data).__name__, opaque=True)


def _tested(value: Value, constraints: Iterable[Constraint], principal: Principal | None, sources: Sources) -> Value:
    if value.opaque:
        return value
    holds: set[str] = set()
    for constraint in constraints:
        if isinstance(value.data, str):
            holds.update(constraint.text_tests_passed(value.data))
        attribute = constraint.data.equals_principal
        if attribute and principal and any(_same(value, value_of(each)) for each in principal.values(attribute)):
            holds.add(f"principal:{attribute}")
        for source in constraint.data.from_ or ():
            if occurs(value.data, sources.get(source, ())):
                holds.add(f"from:{source}")
    return Value(value.data, frozenset(holds))


def _same(value: Value, attribute: Value) -> bool:
    """An id is the same whether it is written as a number or as text; `True` is never `1`."""
    if attribute.opaque:
        return False
    if type(value.data) is type(attribute.data):
        return value.data == attribute.data
    return {type(value.data), type(attribute.data)} == {str, Decimal} and str(value.data) == str(attribute.data)
