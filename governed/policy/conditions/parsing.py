"""Google's CEL library parses and checks each condition. This reads its tree into ours.

The library hands a tree over only as a protocol buffer, `cel.expr.ParsedExpr`, and ships no class for that. So it is
read by the field numbers of cel-spec's `syntax.proto`.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any

from governed import limits
from governed.errors import missing_extra
from governed.policy.conditions.syntax import (
    Apply,
    ConditionSlip,
    Constant,
    Has,
    ListOf,
    Macro,
    MapOf,
    Name,
    Node,
    Select,
)

Fields = Mapping[int, list[Any]]  # of one message, by number

_ID, _CONSTANT, _IDENTIFIER, _SELECT, _CALL, _LIST, _STRUCT, _COMPREHENSION = range(2, 10)  # of `Expr`
_NULL, _BOOL, _INT, _UINT, _DOUBLE, _STRING = range(1, 7)  # of `Constant`
_DECIMAL = re.compile(r"(-?)\s*(\d*\.?\d+(?:[eE][-+]?\d+)?)", re.ASCII)
_COMPLAINT = re.compile(r"<input>:(\d+):(\d+): (.*?)(?: \[\w+\])?$", re.MULTILINE)
_NO_OVERLOAD = re.compile(r"found no matching overload for '(.*)' applied to '(.*)'")
_PLAIN_TYPES = {"int": "number", "string": "text", "null_type": "null", "dyn": "any value"}
_TRUE = Constant(True)


@lru_cache(maxsize=4_096)
def parse(text: str) -> Node:
    """Raises `ConditionSlip`."""
    return _read(text)[0]


@lru_cache(maxsize=4_096)
def check_types(text: str, variables: tuple[tuple[str, str], ...], lookups: tuple[tuple[str, int], ...]) -> str:
    """The type of the result, such as "BOOL", or "DYN" if that can't be known. Raises `ConditionSlip`.

    `variables` are names with their types, and `lookups` are names with how many arguments each takes.
    """
    checked = _compile(_environment(variables, lookups), _read(text)[1], text, disable_check=False)
    return str(checked.return_type().name())


@lru_cache(maxsize=256)
def _read(text: str) -> tuple[Node, str]:
    """The tree, and the text as the type checker is to see it."""
    if len(text) > limits.CONDITION_CHARACTERS:
        raise ConditionSlip(f"its length {limits.over('CONDITION_CHARACTERS')}", None, "Name its parts under `let`.")
    wrapped = _compile(_environment((), ()), text, text, disable_check=True).serialize()
    parsed = _fields(_fields(wrapped)[2][0])
    positions = map(_fields, _fields(parsed[3][0])[4])
    reader = _TreeReader(text, {each[1][0]: each[2][0] if each[2] else 0 for each in positions})
    return reader.node(parsed[2][0]), "".join(reader.for_checker)


@cache
def _library() -> Any:
    try:
        import google.protobuf  # noqa: F401
        from cel_expr_python import cel
    except ModuleNotFoundError:
        raise missing_extra("rules", "a policy with `require`, `lock` or `limits`") from None
    return cel


@lru_cache(maxsize=256)
def _environment(variables: tuple[tuple[str, str], ...], lookups: tuple[tuple[str, int], ...]) -> Any:
    cel = _library()
    kind = cel.Type

    def function(name: str, parameters: list[Any], result: Any, is_member: bool = False) -> Any:
        overload = cel.Overload(f"governed_{name}", return_type=result, parameters=parameters, is_member=is_member)
        return cel.FunctionDecl(name, [overload])

    functions = [
        function("sum", [kind.List(kind.INT)], kind.INT),
        function("indexes", [kind.List(kind.DYN)], kind.List(kind.INT)),
        function("lowerAscii", [kind.STRING], kind.STRING, is_member=True),
        function("upperAscii", [kind.STRING], kind.STRING, is_member=True),
        *(function(name, [kind.DYN] * count, kind.DYN) for name, count in lookups),
    ]
    declared = dict.fromkeys(("args", "principal", "earlier"), kind.DYN)
    declared |= {"now": kind.TIMESTAMP, "labels": kind.List(kind.STRING)}
    declared |= {name: getattr(kind, type_name) for name, type_name in variables}
    return cel.NewEnv(variables=declared, functions=functions)


def _compile(environment: Any, text: str, as_written: str, *, disable_check: bool) -> Any:
    try:
        return environment.compile(text, disable_check=disable_check)
    except RuntimeError as error:
        raise _slip(str(error), as_written) from None


def _slip(complaint: str, text: str) -> ConditionSlip:
    """The library's first complaint, in the author's words."""
    if not (found := _COMPLAINT.search(complaint)):
        return ConditionSlip(f"it can't be read: {complaint.partition('[')[0].strip()}", None, "Name its parts.")
    lines_before = text.split("\n")[: int(found[1]) - 1]
    at = sum(len(line) + 1 for line in lines_before) + max(int(found[2]) - 1, 0)
    if overload := _NO_OVERLOAD.match(found[3]):
        types = [_PLAIN_TYPES.get(word, word) for word in re.findall(r"(\w+)(?:(?<=list|.map)\(.*?\))?", overload[2])]
        return ConditionSlip(f"`{overload[1].replace('_', '').lstrip('@')}` doesn't work on {' and '.join(types)}", at)
    if not text[at:].strip():
        return ConditionSlip("it ends too soon", at)
    return ConditionSlip(found[3].removeprefix("Syntax error: "), at, _usual_cause(text[:at], text[at:]))


def _usual_cause(before: str, rest: str) -> str:
    if rest.startswith("${"):
        return "In a condition, write `principal.NAME` with no `${…}`."
    if rest[0] in "“”‘’":
        return 'Use straight quotes (").'
    if re.match(r"(and|or|not)\b|[&|]", rest, re.IGNORECASE) or re.search(r"\bnot\s+$", before):
        return "CEL writes `&&`, `||` and `!`."
    return "To compare, write `==`." if rest[0] == "=" else ""


def _fields(message: bytes) -> Fields:
    from google.protobuf import empty_pb2, unknown_fields

    found = defaultdict(list)
    fields: Any = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message))
    for each in fields:
        found[each.field_number].append(each.data)
    return found


class _TreeReader:
    """We have one kind of number, and CEL has three. So `for_checker` is the text with integers for them all."""

    def __init__(self, text: str, positions: Mapping[int, int]) -> None:
        self.for_checker = list(text)
        self._text = text
        self._positions = positions

    def node(self, message: bytes) -> Node:
        fields = _fields(message)
        at = self._positions.get(fields[_ID][0], 0)
        kind = next(kind for kind in range(_CONSTANT, _COMPREHENSION + 1) if fields[kind])
        inner = _fields(fields[kind][0])
        if kind == _CONSTANT:
            return self._constant(inner, at)
        if kind == _IDENTIFIER:
            return Name(inner[1][0].decode(), at)
        if kind == _SELECT:
            return self._select(inner, at)
        if kind == _CALL:
            return self._call(inner, at)
        if kind == _LIST:
            return ListOf(self._nodes(inner[1]))
        return self._map(inner, at) if kind == _STRUCT else self._macro(inner, at)

    def _nodes(self, messages: Iterable[bytes]) -> tuple[Node, ...]:
        return tuple(map(self.node, messages))

    def _constant(self, fields: Fields, at: int) -> Constant:
        if fields[_NULL]:
            return Constant(None)
        if fields[_BOOL]:
            return Constant(bool(fields[_BOOL][0]))
        if fields[_INT]:
            return Constant(int.from_bytes(fields[_INT][0].to_bytes(8), signed=True))
        if fields[_STRING]:
            return Constant(fields[_STRING][0].decode())
        if fields[_DOUBLE] and (written := _DECIMAL.match(self._text, at)):  # the library has rounded it to binary
            return self._decimal(written)
        raise ConditionSlip("conditions have no bytes and no unsigned numbers", at)

    def _decimal(self, written: re.Match[str]) -> Constant:
        if len(written[2]) > limits.NUMBER_DIGITS or len(written[2].lower().partition("e")[2]) > 4:
            raise ConditionSlip(f"the number {limits.over('NUMBER_DIGITS')}", written.start())
        self._show_checker(written.start(2), written[2], "1")
        return Constant(Decimal(written[1] + written[2]))

    def _select(self, fields: Fields, at: int) -> Node:
        operand, field = self.node(fields[1][0]), fields[2][0].decode()
        if not fields[3]:
            return Select(operand, field, at + 1)
        return Has(operand, field, max(self._text.find(f".{field}", at) + 1, at))

    def _call(self, fields: Fields, at: int) -> Node:
        function, operands = fields[2][0].decode(), self._nodes([*fields[1], *fields[3]])
        match function, operands:
            case "_[_]", (operand, Constant(str() as field)):
                return Select(operand, field, at + 1)
        if function[0].isalpha():  # the library points at its bracket
            at = max(self._text.rfind(function, 0, at), 0)
        if function == "double":
            self._show_checker(at, function, "int")
        return Apply(function, operands, at)

    def _map(self, fields: Fields, at: int) -> MapOf:
        if fields[1]:
            raise ConditionSlip("conditions have no messages", at, "Write a map with no name before it.")
        entries: dict[str | int, Node] = {}
        for entry in map(_fields, fields[2]):
            key = self.node(entry[3][0])
            if not isinstance(key, Constant) or not isinstance(key.value, str | int) or isinstance(key.value, bool):
                raise ConditionSlip("a map's keys must be written out, as text or whole numbers", at)
            if key.value in entries:
                raise ConditionSlip(f"this map has the key {key.value!r} twice", at)
            entries[key.value] = self.node(entry[4][0])
        keys = sorted(entries, key=lambda key: (isinstance(key, str), key))
        return MapOf(tuple(keys), tuple(entries[key] for key in keys))

    def _macro(self, fields: Fields, at: int) -> Macro:
        """The library has expanded it to a loop, whose step tells which macro it was."""
        variable, over = fields[1][0].decode(), self.node(fields[2][0])
        item = Name(variable, at)
        match self.node(fields[6][0]):
            case Apply("_&&_", (_, test)):
                return Macro("all", over, variable, test, item, at)
            case Apply("_||_", (_, test)):
                return Macro("exists", over, variable, test, item, at)
            case Apply("_+_", (_, ListOf((change,)))):
                return Macro("map", over, variable, _TRUE, change, at)
            case Apply("_?_:_", (test, Apply("_+_", (_, ListOf((change,)))), _)):
                return Macro("map", over, variable, test, change, at)
            case Apply("_?_:_", (test, Apply("_+_", (_, Constant(1))), _)):
                return Macro("exists_one", over, variable, test, item, at)
        raise ConditionSlip("this macro isn't one that conditions have", at)

    def _show_checker(self, at: int, written: str, instead: str) -> None:
        self.for_checker[at : at + len(written)] = instead.ljust(len(written))
