"""The OpenAPI 3.1 schema, made from the table of routes and the agent's own types."""

from __future__ import annotations

import json
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter
from starlette.requests import Request

from governed.agent import Agent
from governed.agent.definition import compiled
from governed.integrations.server.bodies import Error

Data = dict[str, Any]

_SCHEMAS = "#/components/schemas/"


@dataclass(frozen=True, slots=True)
class Operation:
    method: str
    path: str
    handler: Callable[[Request], Awaitable[Any]]
    takes: Any
    gives: Any  # None for a stream of events
    query: Sequence[tuple[str, str]] = ()  # each parameter, and what it means
    needs_body: bool = True


def document(agent: Agent[Any, Any], operations: Sequence[Operation], root: str) -> Data:
    schemas: Data = {}

    def adopted(schema: Data) -> Data:
        moved: Data = json.loads(json.dumps(schema).replace('"#/$defs/', f'"{_SCHEMAS}'))
        schemas.update(moved.pop("$defs", {}))
        return moved

    def content(kind: Any) -> Data:
        if kind is None:
            return {"text/event-stream": {"schema": {"type": "string"}}}
        as_member = adopted(TypeAdapter(list[kind]).json_schema())  # which gives a model a name of its own
        return {"application/json": {"schema": as_member["items"]}}

    paths: dict[str, Data] = {}
    for each in operations:
        path = each.path.replace(":path", "")
        paths.setdefault(path, {})[each.method.lower()] = {
            "operationId": each.handler.__name__,
            "summary": each.handler.__doc__,
            "parameters": [
                {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
                for name in re.findall(r"{(\w+)}", path)
            ]
            + [
                {"name": name, "in": "query", "description": text, "schema": {"type": "string"}}
                for name, text in each.query
            ],
            **({"requestBody": {"required": each.needs_body, "content": content(each.takes)}} if each.takes else {}),
            "responses": {
                "200": {"description": "Done.", "content": content(each.gives)},
                "default": {"description": "Refused.", "content": content(Error)},
            },
        }
    for operation in (*paths["/health"].values(), *paths["/ready"].values(), *paths["/sign-in"].values()):
        operation["security"] = []
    input, output = (
        adopted(typed.schema or {"type": "string"}) for typed in (compiled(agent).input, compiled(agent).output)
    )
    schemas["Start"]["properties"]["input"] = input
    schemas["Start"]["properties"]["skill"]["enum"] = [*compiled(agent).routes, None]
    schemas["Run"]["properties"]["output"] = {"anyOf": [output, {"type": "null"}]}
    return {
        "openapi": "3.1.0",
        "info": {"title": agent.name, "version": agent.manifest().hash},
        "servers": [{"url": root or "/"}],
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }
