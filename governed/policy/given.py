"""`Given`: what is supposed of a run, for a call that is decided and not made. A witness's `given` reads as one."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from governed.formats.node import DocumentNode
from governed.policy.principal import Principal

_KEYS = ("now", "lookups", "failing", "earlier", "limits", "principal", "labels", "calls", "totals", "from")


@dataclass(frozen=True, slots=True, kw_only=True)
class Given:
    now: str | None = None
    lookups: Mapping[str, Any] = field(default_factory=dict)  # results, under `order("A-1")`, or `order` for any
    failing: Sequence[str] = ()  # lookups, named in the same way
    earlier: Mapping[str, Sequence[Mapping[str, Any]]] = field(default_factory=dict)  # each has `args` and `result`
    limits: Mapping[str, Any] = field(default_factory=dict)  # how much of each is used
    principal: Mapping[str, Any] | None = None  # its `id` and `tenant`, beside its attributes
    labels: Sequence[str] = ()
    calls: int = 0  # of this tool, in the run
    totals: Mapping[str, Decimal] = field(default_factory=dict)  # by argument, over those calls
    sources: Mapping[str, Sequence[str]] = field(default_factory=dict)  # for `from`


NOTHING_GIVEN = Given()


def read_given(node: DocumentNode) -> Given:
    keys = node.mapping(_KEYS)

    def named(key: str) -> dict[str, DocumentNode]:
        return keys[key].mapping() if key in keys else {}

    return Given(
        now=keys["now"].text() if "now" in keys else None,
        lookups={call: result.data() for call, result in named("lookups").items()},
        failing=keys["failing"].texts() if "failing" in keys else (),
        earlier={tool: [*map(_earlier_call, calls.items())] for tool, calls in named("earlier").items()},
        limits={name: _used(used) for name, used in named("limits").items()},
        principal={name: each.data() for name, each in named("principal").items()} if "principal" in keys else None,
        labels=keys["labels"].texts() if "labels" in keys else (),
        calls=keys["calls"].count() if "calls" in keys else 0,
        totals={name: total.number() for name, total in named("totals").items()},
        sources={source: texts.texts() for source, texts in named("from").items()},
    )


def principal_from(written: Mapping[str, Any] | None) -> Principal | None:
    """From its attributes, beside which its `id` may stand."""
    return None if written is None else Principal.from_json(json.dumps({**written, "id": str(written.get("id", "u"))}))


def _earlier_call(node: DocumentNode) -> dict[str, Any]:
    return {"args": {}, "result": None} | {key: each.data() for key, each in node.mapping(("args", "result")).items()}


def _used(node: DocumentNode) -> Any:
    """A number; or, where a change leaves two limits of one name, a list that tells them apart by their settings."""
    if not isinstance(node.value, list):
        return node.number()
    entries = [each.mapping(("used", "per", "sum", "within"), required=("used",)) for each in node.items()]
    return [{key: it.data() for key, it in each.items()} | {"used": each["used"].number()} for each in entries]
