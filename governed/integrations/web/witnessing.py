"""A witness over HTTP (https://c2sp.org/tlog-witness). A checkpoint's signature is all the authentication there is."""

from __future__ import annotations

import logging
from http import HTTPStatus

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from governed import limits
from governed.errors import StateError
from governed.ledger.vouching.cosigning import Cosigner

_log = logging.getLogger("governed.witness")


def witness_app(cosigner: Cosigner) -> Starlette:
    async def add_checkpoint(request: Request) -> Response:
        body = bytearray()
        async for piece in request.stream():
            body += piece
            if len(body) > limits.WITNESS_BYTES:
                too_large = HTTPStatus.REQUEST_ENTITY_TOO_LARGE
                return PlainTextResponse(f"the request {limits.over('WITNESS_BYTES')}\n", too_large)
        answer = await run_in_threadpool(cosigner.add_checkpoint, bytes(body))
        return Response(answer.text, answer.status, {"Content-Type": answer.content_type})

    def latest(request: Request) -> Response:
        if (note := cosigner.latest(request.path_params["origin_hash"])) is None:
            return PlainTextResponse("no such ledger was seen\n", HTTPStatus.NOT_FOUND)
        return PlainTextResponse(note)

    def ledgers(request: Request) -> Response:
        return PlainTextResponse(str(cosigner.seen().note))

    def unavailable(request: Request, error: Exception) -> Response:
        _log.error("%s", error)
        return PlainTextResponse("the witness can't use its memory\n", HTTPStatus.SERVICE_UNAVAILABLE)

    def abandoned(request: Request, error: Exception) -> Response:
        return Response(status_code=HTTPStatus.BAD_REQUEST)

    routes = [
        Route("/add-checkpoint", add_checkpoint, methods=["POST"]),
        Route("/ledgers", ledgers),
        Route("/{origin_hash}/checkpoint", latest),
    ]
    return Starlette(routes=routes, exception_handlers={StateError: unavailable, ClientDisconnect: abandoned})
