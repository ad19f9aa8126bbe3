"""A policy's `examples`: calls with the verdict that each should get. No manifest holds them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from governed.formats.node import DocumentNode, Place
from governed.policy.given import NOTHING_GIVEN, Given, read_given
from governed.policy.verdict import Verdict


@dataclass(frozen=True, slots=True)
class Example:
    place: Place
    tool: str
    expect: Verdict
    arguments: Mapping[str, Any]
    skill: str | None
    principal: Mapping[str, Any] | None  # its `id`, beside its attributes
    labels: tuple[str, ...]
    input: str  # what the user typed
    given: Given = NOTHING_GIVEN


def read_examples(policy: DocumentNode) -> tuple[Example, ...]:
    section = policy.mapping().get("examples")
    return tuple(map(_example, section.items())) if section else ()


def _example(node: DocumentNode) -> Example:
    optional = ("arguments", "skill", "principal", "labels", "input", "given")
    keys = node.mapping(("tool", "expect", *optional), required=("tool", "expect"))

    def data(key: str) -> dict[str, Any]:
        return {name: value.data() for name, value in keys[key].mapping().items()}

    return Example(
        node.place,
        keys["tool"].text(),
        Verdict(keys["expect"].choice(tuple(Verdict))),
        data("arguments") if "arguments" in keys else {},
        keys["skill"].text() if "skill" in keys else None,
        data("principal") if "principal" in keys else None,
        tuple(keys["labels"].texts()) if "labels" in keys else (),
        keys["input"].text() if "input" in keys else "",
        read_given(keys["given"]) if "given" in keys else NOTHING_GIVEN,
    )
