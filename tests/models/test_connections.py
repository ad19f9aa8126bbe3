"""A request that is stopped, or never ends, harms no other."""

import asyncio
from contextlib import suppress

import pytest

from governed import limits
from governed.errors import ModelError
from governed.models import Message, Request
from governed.models.http.connections import Connections
from governed.models.model import send_by
from tests.kit import web_server
from tests.models.streams import Said, model_at, provider


def over(connections):
    request = Request([Message("user", "Hello")])
    send_by(request, connections, needs_usage=False)
    return request


async def test_a_cancellation_at_any_await_leaves_the_next_request_unharmed():
    connections = Connections()
    with provider("chat", *[Said("Fine")] * 200) as server:
        model = model_at(server.url, "chat")
        for turns in range(60):
            stopped = asyncio.create_task(model.respond(over(connections)))
            for _ in range(turns):
                await asyncio.sleep(0)
            stopped.cancel()
            with suppress(asyncio.CancelledError):
                await stopped
            assert (await asyncio.wait_for(model.respond(over(connections)), 5)).message.text == "Fine"
    await connections.aclose()


async def test_a_stream_of_keep_alives_ends_at_a_named_limit(monkeypatch):
    async def drip(reader, writer):
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        while not writer.is_closing():
            writer.write(b": keep-alive\n\n")
            await asyncio.sleep(0.01)

    monkeypatch.setattr(limits, "MODEL_REPLY_SECONDS", 0.5)
    async with await asyncio.start_server(drip, "127.0.0.1") as server:
        model = model_at(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", "chat", timeout=0.5)
        with pytest.raises(ModelError, match="MODEL_REPLY_SECONDS"):
            await model.respond(Request([Message("user", "Hello")]))


@pytest.mark.parametrize(("status", "words"), [(200, "sent a web page"), (404, 'went to "/chat/completions"')])
async def test_a_wrong_address_is_told_as_one(status, words):
    page = status, {"Content-Type": "text/html"}, "<h1>Sign in</h1>"
    with web_server(lambda _: page) as server, pytest.raises(ModelError, match=words):
        await model_at(server.url, "chat").respond(Request([Message("user", "Hello")]))
