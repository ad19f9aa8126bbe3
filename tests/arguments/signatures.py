"""Random tool signatures, and the oracle for them. Nothing here uses the guard's own description of arguments.

A `Kind` knows its annotation, how to write a value of itself for a call, and how to read the leaves back out of what
the function received. Leaves come out of both in the same order.
"""

import dataclasses
import inspect
from collections import OrderedDict, defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Annotated, Any, Generic, NamedTuple, NewType, Optional, TypeVar, Union

import pydantic
from pydantic import (
    AfterValidator,
    AliasChoices,
    AliasPath,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    RootModel,
    WrapValidator,
    create_model,
)
from pydantic.alias_generators import to_camel
from typing_extensions import TypeAliasType, TypedDict

from governed import ReadPath, Url, WritePath

T = TypeVar("T")
_numbers = count()


@dataclass(frozen=True)
class Leaf:
    role: str  # "read", "write", "url" or "amount"
    name: str  # the dotted name that a rule would use


@dataclass
class Kind:
    annotation: Any
    write: Any  # (name, fill) -> JSON data, where fill(leaf) gives each leaf's value
    read: Any  # received value -> the leaves' values
    is_hashable: bool = False
    is_object: bool = False


def leaf(random):
    role = random.choice(["read", "read", "write", "url", "amount"])
    annotation = {"read": ReadPath, "write": WritePath, "url": Url, "amount": int}[role]
    return Kind(annotation, lambda name, fill: fill(Leaf(role, name)), lambda value: [value], is_hashable=True)


def kind(random, depth):
    if depth == 0 or random.random() < 0.2:
        return leaf(random)
    return random.choice(MAKERS)(random, depth - 1)


def collection(random, depth):
    inner = kind(random, depth)
    item = inner.annotation
    choices = [list[item], deque[item], tuple[item, ...], Sequence[item]]
    size = random.randint(1, 2)
    if inner.is_hashable and random.random() < 0.4:
        choices, size = [set[item], frozenset[item]], 1
    return Kind(
        random.choice(choices),
        lambda name, fill: [inner.write(name, fill) for _ in range(size)],
        lambda value: [each for item in value for each in inner.read(item)],
    )


def mapping(random, depth):
    inner = kind(random, depth)
    key, keys = random.choice(
        [(str, ["k", "a.b", "*", ""]), (int, ["1", "2"]), (Annotated[str, Field(pattern="^k")], ["k", "k.k"])]
    )
    keys = random.sample(keys, random.randint(1, 2))
    annotation = random.choice([dict, Mapping, OrderedDict])[key, inner.annotation]
    if random.random() < 0.1:
        value = TypeAliasType(f"Alias{next(_numbers)}", inner.annotation)
        annotation = defaultdict[key, Annotated[value, Field(default_factory=list)]]
    return Kind(
        annotation,
        lambda name, fill: {each: inner.write(f"{name}.*", fill) for each in keys},
        lambda value: [each for item in value.values() for each in inner.read(item)],
    )


def pair(random, depth):
    """A place beside a flag, in a tuple or a named tuple."""
    inner = kind(random, depth)
    if any(each.role == "amount" for each in leaves_of(inner)):
        return inner  # a rule on the amount would hold for the flag too
    annotation = tuple[bool, inner.annotation]
    if random.random() < 0.5:
        places = [("flag", bool), ("item", inner.annotation)]
        annotation = NamedTuple(f"Pair{next(_numbers)}", places)
    return Kind(annotation, lambda name, fill: [True, inner.write(name, fill)], lambda value: inner.read(value[1]))


@dataclass
class Member:
    key: str  # in Python
    name: str  # in the schema
    sent_as: list
    kind: Kind
    annotation: Any

    def write(self, name, fill):
        value = self.kind.write(f"{name}.{self.name}".removeprefix("."), fill)
        for step in reversed(self.sent_as[1:]):
            value = {step: value}
        return {self.sent_as[0]: value}


def members(random, depth, *, is_camel=False, by_name=False):
    found = []
    for _ in range(random.randint(1, 2)):
        number = next(_numbers)
        key, inner = f"the_field{number}", kind(random, depth)
        alias, other = random.choice([f"x{number}", f"x.{number}", f"x-{number}"]), f"y{number}"
        plain = to_camel(key) if is_camel else key
        field, name, sent_as = random.choice(
            [
                (None, plain, [plain]),
                (None, plain, [plain]),
                (Field(alias=alias), alias, [alias]),
                (Field(validation_alias=alias, serialization_alias=other), alias, [alias]),
                (Field(validation_alias=AliasChoices(alias, other)), alias, [random.choice([alias, other])]),
                (Field(validation_alias=AliasChoices(AliasPath(other, "in"), alias)), alias, [other, "in"]),
                (Field(validation_alias=AliasPath(other, "in")), key, [other, "in"]),
                (Field(serialization_alias=other, exclude=True), plain, [plain]),
            ]
        )
        if by_name and random.random() < 0.5:
            sent_as = [key]
        annotation = inner.annotation if field is None else Annotated[inner.annotation, field]
        found.append(Member(key, name, sent_as, inner, annotation))
    return found


def written(found):
    return lambda name, fill: {key: value for each in found for key, value in each.write(name, fill).items()}


def record(random, depth):
    is_camel, by_name = random.random() < 0.3, random.random() < 0.3
    config = ConfigDict(alias_generator=to_camel if is_camel else None, validate_by_name=by_name)
    found = members(random, depth, is_camel=is_camel, by_name=by_name)
    title, fields = f"Record{next(_numbers)}", {each.key: each.annotation for each in found}
    take = getattr
    match random.choice(["model", "frozen", "dataclass", "pydantic dataclass", "typed dict"]):
        case "model":
            made = create_model(title, __config__=config, **fields)
        case "frozen":
            made = create_model(title, __config__=config | {"frozen": True}, **fields)
        case "dataclass":
            made = pydantic.with_config(config)(dataclasses.make_dataclass(title, fields.items(), frozen=True))
        case "pydantic dataclass":
            made = pydantic.dataclasses.dataclass(type(title, (), {"__annotations__": fields}), config=config)
        case _:
            made, take = pydantic.with_config(config)(TypedDict(title, fields)), dict.__getitem__

    def read(value):
        return [leaf for each in found for leaf in each.kind.read(take(value, each.key))]

    return Kind(made, written(found), read, is_object=True)


class Box(BaseModel, Generic[T]):
    item: T = Field(alias="the.item")


def generic(random, depth):
    inner = kind(random, depth)
    if random.random() < 0.5:
        return Kind(_anew(RootModel, inner), inner.write, lambda value: inner.read(value.root))
    return Kind(
        _anew(Box, inner),
        lambda name, fill: {"the.item": inner.write(f"{name}.the.item", fill)},
        lambda value: inner.read(value.item),
        is_object=True,
    )


def _anew(generic_class, inner):
    return generic_class[TypeAliasType(f"Alias{next(_numbers)}", inner.annotation)]


def union(random, depth):
    inner = kind(random, depth)
    others = [type(None)]
    is_place = inner.is_hashable and leaves_of(inner)[0].role != "amount"  # a rule on a number refuses an object
    if inner.is_object or is_place:
        others.append(record(random, 0).annotation)
    choices = [inner.annotation, random.choice(others)]
    random.shuffle(choices)
    return Kind(Union[tuple(choices)], inner.write, inner.read)  # noqa: UP007


def wrapped(random, depth):
    inner = kind(random, depth)
    annotation = random.choice(
        [
            Annotated[inner.annotation, AfterValidator(lambda value: value)],
            Annotated[inner.annotation, BeforeValidator(lambda value: value)],
            Annotated[inner.annotation, WrapValidator(lambda value, handler: handler(value))],
            Annotated[inner.annotation, Field(description="Some words")],
            TypeAliasType(f"Alias{next(_numbers)}", inner.annotation),
            NewType("New", inner.annotation),
        ]
    )
    return Kind(annotation, inner.write, inner.read, inner.is_hashable, inner.is_object)


def rewritten(random, depth):
    """A validator has the last word: it strips a prefix that would otherwise make the value another."""
    inner = leaf(random)
    if inner.annotation is int:
        return Kind(Annotated[int, AfterValidator(abs)], lambda name, fill: -inner.write(name, fill), inner.read)
    annotation = Annotated[inner.annotation, AfterValidator(lambda value: type(value)(str(value).removeprefix("@")))]
    return Kind(annotation, lambda name, fill: "@" + inner.write(name, fill), inner.read)


class Chain(BaseModel):
    amount: int = Field(alias="sum")
    next: Optional["Chain"] = None


def recursive(random, depth):
    """The name of the second link stands for all that follow it."""
    length = random.randint(2, 4)

    def write(name, fill, index=0):
        amount = fill(Leaf("amount", f"{name}.next.sum" if index else f"{name}.sum"))
        return {"sum": amount} | ({"next": write(name, fill, index + 1)} if index + 1 < length else {})

    def read(value):
        return [value.amount, *read(value.next)] if value else []

    return Kind(Chain, write, read)


MAKERS = [collection, collection, mapping, pair, record, record, record, generic, union, wrapped, rewritten, recursive]


def leaves_of(found):
    leaves = []
    found.write("", lambda each: leaves.append(each) or (1 if each.role == "amount" else ""))
    return leaves


def signature(random):
    """A function that keeps what it gets in `received`, and the `Kind` of all its arguments together."""
    found = members(random, random.randint(0, 3))
    received = []

    async def probe(**arguments):
        received.append(arguments)

    parameters = [inspect.Parameter(each.key, inspect.Parameter.KEYWORD_ONLY) for each in found]
    probe.__signature__ = inspect.Signature(parameters)
    probe.__annotations__ = {each.key: each.annotation for each in found}

    def read(arguments):
        return [leaf for each in found for leaf in each.kind.read(arguments[each.key])]

    return probe, received, Kind(None, written(found), read)
