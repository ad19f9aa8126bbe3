"""Defaults that are made anew for each call, such as `default_factory=uuid4`.

A call that waited for approval is validated again when its run goes on. It must then get the values that the approver
saw, and not new ones.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from governed.policy.shape import Field, Fields, Items, Recursion, Shape, places


def has_factories(shape: Shape) -> bool:
    objects = (place.option for place in places(shape) if isinstance(place.option, Fields))
    return any(field.slot.has_factory for each in objects for field in each.declared.values())


def with_defaults_from(shape: Shape, sent: Any, shown: Any) -> Any:
    """What was sent, with each such default that it left out taken from the arguments as they were shown."""
    options = [inner for each in shape for inner in (each.shape if isinstance(each, Recursion) else (each,))]
    if isinstance(sent, list | tuple) and isinstance(shown, list) and len(sent) == len(shown):
        lists = [each for each in options if isinstance(each, Items)]
        shapes = (tuple(inner for each in lists for inner in each.at(index)) for index in range(len(sent)))
        return list(map(with_defaults_from, shapes, sent, shown))
    if not isinstance(sent, Mapping) or not isinstance(shown, dict):
        return sent
    completed = dict(sent)
    for fields in (each for each in options if isinstance(each, Fields)):
        for field in fields.declared.values():
            _complete(field, completed, shown)
        for key in completed.keys() & shown.keys() if fields.others else ():
            completed[key] = with_defaults_from(fields.others, completed[key], shown[key])
    return completed


def _complete(field: Field, sent: dict[str, Any], shown: dict[str, Any]) -> None:
    names = (field.name, *field.slot.spellings, field.slot.key)
    sent_as = next((name for name in names if name in sent), None)
    shown_as = next((name for name in names if name in shown), None)
    if shown_as is None:
        return
    if sent_as is not None:
        sent[sent_as] = with_defaults_from(field.shape, sent[sent_as], shown[shown_as])
    elif field.slot.has_factory:
        sent[field.name] = shown[shown_as]
