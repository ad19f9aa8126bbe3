"""The types of an agent's input and output: checking values, storing them, and comparing types when it is built."""

from __future__ import annotations

from functools import cache
from types import UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, Union, get_args, get_origin

from pydantic_core import ValidationError, to_json

from governed.errors import BuildError, InputError
from governed.models.images import Image
from governed.models.messages import Message
from governed.tools import schema

if TYPE_CHECKING:
    from pydantic import TypeAdapter


class Typed:
    def __init__(self, hint: Any, what: str) -> None:
        self.hint = hint
        self.what = what  # such as "the input of support"
        self.schema: dict[str, Any] | None = None  # None for plain text
        try:
            self._adapter = _text() if hint is str else _adapter_for(hint)
            if hint is not str:
                self.schema = schema.without_marks(schema.schema_of(self._adapter))
        except (TypeError, RuntimeError) as error:  # a PydanticUserError is one or the other, by version
            raise BuildError(f"{what} has no JSON form: {str(error).splitlines()[0]}") from None

    def check(self, value: Any) -> Any:
        """A value of this type, from one or from its JSON data."""
        try:
            return self._adapter.validate_python(value)
        except ValidationError as error:
            raise self._invalid(error) from None

    def holds(self, value: Any) -> bool:
        """Whether the value has this type as it stands, with nothing converted."""
        try:
            checked = self._adapter.validate_python(value, strict=True)
        except ValidationError:
            return False
        return isinstance(value, type(checked))  # even strictly, a dict becomes a model and an int a float

    def parse(self, text: str) -> Any:
        """A value of this type, from the form that `text` gives."""
        return text if self.hint is str else self._from_json(self._adapter, text)

    def text(self, value: Any) -> str:
        """For a model, a journal or a terminal: plain text as it is, and anything else as JSON."""
        if self.hint is str:
            return str(value)
        return self._adapter.dump_json(value, by_alias=True, round_trip=True).decode()

    def member(self, value: Any) -> int | None:
        """Which class of a union the value is. Two of them may have the same JSON, so this is stored beside it."""
        members = alternatives(self.hint)
        return members.index(type(value)) if len(members) > 1 and type(value) in members else None

    def restore(self, text: str, member: int | None) -> Any:
        """A stored value, from its `text` and its `member`."""
        members = alternatives(self.hint)
        if member is None or member >= len(members):
            return self.parse(text)
        return self._from_json(_adapter_for(members[member]), text)

    def message(self, value: Any) -> Message:
        """A value as the user's message. Its images go beside the text, which holds their numbers."""
        if self.hint is str:
            return Message("user", str(value))
        images: list[Image] = []
        data = self._adapter.dump_python(value, mode="json", by_alias=True, round_trip=True, context={"images": images})
        if not images:
            return Message("user", self.text(value))
        parts = data if isinstance(data, list) else [data]
        text = "\n".join(parts) if all(isinstance(part, str) for part in parts) else to_json(data).decode()
        return Message("user", text, images=tuple(images))

    def _from_json(self, adapter: TypeAdapter[Any], text: str) -> Any:
        try:
            return adapter.validate_json(text)
        except ValidationError as error:
            raise self._invalid(error) from None

    def _invalid(self, error: ValidationError) -> InputError:
        problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}".lstrip(": ") for each in error.errors()[:8])
        return InputError(f"{self.what} isn't a valid {type_name(self.hint)}: {'; '.join(problems)}")


def _adapter_for(hint: Any) -> TypeAdapter[Any]:
    from pydantic import TypeAdapter

    return TypeAdapter(hint)


@cache
def _text() -> TypeAdapter[Any]:
    return _adapter_for(str)


def type_name(hint: Any) -> str:
    if len(members := alternatives(hint)) > 1:
        return " | ".join(map(type_name, members))
    return hint.__name__ if isinstance(hint, type) else str(hint).replace("typing.", "")


def alternatives(hint: Any) -> list[Any]:
    """The members of a union, or else the type alone."""
    if get_origin(hint) is Annotated:
        return alternatives(get_args(hint)[0])
    if get_origin(hint) in (Union, UnionType):
        return [member for each in get_args(hint) for member in alternatives(each)]
    return [type(None) if hint is None else hint]


def assignable(given: Any, wanted: Any) -> bool:
    """Whether every value of the type `given` is one of the type `wanted`."""
    return all(any(_fits(each, other) for other in alternatives(wanted)) for each in alternatives(given))


def _fits(given: Any, wanted: Any) -> bool:
    if given is Any or wanted in (Any, object) or given == wanted or (given, wanted) == (int, float):
        return True
    if get_origin(given) is Literal:
        if get_origin(wanted) is Literal:
            return set(get_args(given)) <= set(get_args(wanted))
        return all(_fits(type(value), wanted) for value in get_args(given))
    try:
        if not issubclass(get_origin(given) or given, get_origin(wanted) or wanted):
            return False
    except TypeError:
        return False
    have, want = get_args(given), get_args(wanted)
    if get_origin(given) is tuple and want and Ellipsis not in have:
        if get_origin(wanted) is not tuple or Ellipsis in want:
            return all(assignable(each, want[0]) for each in have)
        if len(have) != len(want):
            return False
    return all(map(assignable, have, want))
