"""What every route shares: reading a body, and turning a result or an error into a response."""

from __future__ import annotations

import logging
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar
from urllib.parse import urlencode

from pydantic import ValidationError
from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response

from governed.errors import GovernedError, InputError, RefusedError
from governed.formats import strict_json
from governed.guard.approvals import NoSuchCall, OwnRequest
from governed.integrations.server.bodies import Body
from governed.integrations.web.middleware import Refusal
from governed.integrations.web.oidc import ProviderUnavailable
from governed.integrations.web.service import NoSuchRun
from governed.runtime.approvals.broker import TooLate
from governed.runtime.engine.engine import Closed
from governed.runtime.state.store import Unavailable

B = TypeVar("B", bound=Body)

_STATUSES: dict[type[GovernedError], int] = {  # the first that fits
    NoSuchRun: 404,
    NoSuchCall: 404,
    OwnRequest: 403,
    TooLate: 409,
    InputError: 422,
    Closed: 503,
    RefusedError: 409,
    ProviderUnavailable: 503,
}


def endpoint(handler: Callable[[Request], Awaitable[Any]]) -> Callable[[Request], Awaitable[Response]]:
    async def respond(request: Request) -> Response:
        try:
            reply = await handler(request)
        except Refusal as refusal:
            return refusal.response
        except GovernedError as error:
            return _refusal(error).response
        return reply if isinstance(reply, Response) else as_json(reply, {})

    return respond


def as_json(reply: object, headers: Mapping[str, str]) -> Response:
    return Response(to_json(reply), media_type="application/json", headers={"Cache-Control": "no-store", **headers})


def link_to_next(request: Request, after: int | None) -> dict[str, str]:
    query = urlencode({**request.query_params, "after": after})
    return {} if after is None else {"Link": f'<?{query}>; rel="next"'}


def number_in(request: Request, name: str) -> int | None:
    if (text := request.query_params.get(name)) is None:
        return None
    if not re.fullmatch(r"[1-9][0-9]{0,14}", text):
        raise Refusal(422, f"{name} must be a whole number from 1 up")
    return int(text)


async def read_body(request: Request, kind: type[B]) -> B:
    """A form on another site can't send this type without the browser asking first."""
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise Refusal(415, "send JSON, with Content-Type: application/json")
    try:
        return kind.model_validate(strict_json.loads((await request.body()).decode("utf-8-sig")))
    except ValidationError as error:
        problems = (
            f"{'.'.join(map(str, each['loc']))[:80] or 'the body'}: {each['msg']}" for each in error.errors()[:8]
        )
        raise Refusal(422, "; ".join(problems)) from None
    except ValueError as error:
        raise Refusal(400, f"the body isn't valid JSON: {error}") from None


def _refusal(error: GovernedError) -> Refusal:
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return Refusal(status, error.message)
    logging.getLogger("governed").error("%s %s", error.message, error.advice)
    return Refusal(503 if isinstance(error, Unavailable) else 500, f"{type(error).__name__}; the server's log says why")
