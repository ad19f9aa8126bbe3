"""A journal keeps a tool's result as JSON. This gives a resumed or replayed run the Python value again."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter
from typing import Any, get_type_hints

from pydantic_core import ValidationError, to_json

from governed.agent.typed import alternatives
from governed.guard.outcome import Outcome
from governed.runtime.state.journal_state import PastCall
from governed.tools.executor import Executor


def class_name(output: object) -> str:
    return f"{type(output).__module__}:{type(output).__qualname__}"


def typed_outcome(past: PastCall, tools: Mapping[str, Executor]) -> Outcome | None:
    """The output stays JSON data unless some type gives back a value of the recorded class, with the same JSON."""
    outcome, recorded_class = past.outcome, past.finished and past.finished.output_class
    if outcome is None or not recorded_class:
        return outcome
    for hint in _possible_types(tools.get(outcome.tool), recorded_class):
        with suppress(Exception):  # the type's own validators may raise anything
            output = _parse(hint, outcome.text)
            same_json = to_json(output, bytes_mode="base64", inf_nan_mode="strings").decode() == outcome.text
            if same_json and class_name(output) == recorded_class:
                return replace(outcome, output=output)
    return outcome


def _possible_types(tool: Executor | None, recorded_class: str) -> Iterator[Any]:
    """The annotation comes first, since it alone knows what a list holds. No module is imported on a journal's word."""
    module, _, name = recorded_class.partition(":")
    with suppress(AttributeError, KeyError, NameError, TypeError):  # no annotation, or none that can be read
        if tool and tool.function:
            yield from alternatives(get_type_hints(tool.function, include_extras=True)["return"])
    with suppress(AttributeError, KeyError):
        yield attrgetter(name)(sys.modules[module])


def _parse(hint: Any, text: str) -> Any:
    from pydantic import ConfigDict, TypeAdapter

    # In a tuple, since a model takes no configuration from outside.
    adapter: TypeAdapter[tuple[Any]] = TypeAdapter(tuple[hint], config=ConfigDict(val_json_bytes="base64"))
    try:
        return adapter.validate_json(f"[{text}]", by_name=True)[0]
    except ValidationError:  # a computed field is in the JSON, and its model may forbid it as input
        return adapter.validate_json(f"[{text}]", by_name=True, extra="ignore")[0]
