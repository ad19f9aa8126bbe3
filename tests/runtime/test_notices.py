import json
import threading
import time
from pathlib import Path

import pytest
import standardwebhooks

from governed import Principal, Runtime
from governed.errors import InputError
from governed.runtime import Slack, Webhook
from tests.integrations.kit import until
from tests.kit import entries, web_server, write
from tests.runtime.shop import ANA, POLICY, shop

SECRET = "whsec_" + "c2VjcmV0" * 5


def verified(request):
    return standardwebhooks.Webhook(SECRET).verify(request.body, dict(request.headers))


async def test_a_notice_outlasts_a_receiver_that_is_down_and_a_restart_and_holds_no_sealed_text(monkeypatch):
    status = [503]
    with web_server(lambda _: (status[0], {}, "")) as receiver:
        options = {"notify": Webhook(receiver.url, SECRET), "public_url": "https://shop.example/agent"}
        async with Runtime(**options) as runtime:
            [request] = (await runtime.run(shop(), "Go", principal=ANA)).approvals
            await until(lambda: receiver.requests)
        status[0], refused = 204, len(receiver.requests)
        async with Runtime(**options):
            await until(lambda: len(receiver.requests) > refused)
        waiting = verified(receiver.requests[-1])
        monkeypatch.setattr(time, "time", lambda: request.expires + 1)
        async with Runtime(**options) as runtime:
            assert await runtime.approvals() == []
    assert len({each.headers["webhook-id"] for each in receiver.requests[:-1]}) == 1
    assert (waiting["type"], waiting["data"]["arguments"]) == ("approval.waiting", {"amount": "900"})
    assert waiting["data"]["link"] == f"https://shop.example/agent/#call={request.call}" and "A-1042" not in str(
        waiting
    )
    assert json.loads(receiver.requests[-1].body)["type"] == "approval.expired"


async def test_a_slow_receiver_holds_up_nothing_and_slack_gets_plain_text():
    released = threading.Event()
    with (
        web_server(lambda _: (released.wait(60) and 200, {}, "")) as slow,
        web_server(lambda _: (200, {}, "")) as slack,
    ):
        async with Runtime(notify=[Webhook(slow.url, SECRET), Slack(slack.url)]) as runtime:
            await runtime.run(shop(), "Go", principal=Principal("<!channel> <https://evil.example|*a*>"))
            await until(lambda: slack.requests and slow.requests)
            released.set()
    message = json.loads(slack.requests[0].body)
    assert "<" not in str(message) and (message["mrkdwn"], message["blocks"][0]["text"]["type"]) == (
        False,
        "plain_text",
    )


async def test_an_expiry_is_told_though_nobody_looks():
    with web_server(lambda _: (204, {}, "")) as receiver:
        async with Runtime(notify=Webhook(receiver.url, SECRET)) as runtime:
            await runtime.run(shop(policy=POLICY | {"approvals": {"expires": "1s"}}), "Go", principal=ANA)
            await until(lambda: len(receiver.requests) == 2)
    assert [verified(each)["type"] for each in receiver.requests] == ["approval.waiting", "approval.expired"]
    assert entries("approval.moved")[0]["at"] == entries("approval.asked")[0]["expires"]


@pytest.mark.parametrize("broken", [["audit"], ["audit", "state/state.db/a"]], ids=["the ledger", "the state too"])
async def test_a_failing_ledger_is_told_once_however_many_runs_fail(broken):
    with web_server(lambda _: (204, {}, "")) as receiver:
        async with Runtime(ledger="audit", state="state", notify=Webhook(receiver.url, SECRET)) as runtime:
            write(dict.fromkeys(broken, "in the way"))
            results = [await runtime.run(shop(), "Go", principal=ANA) for _ in range(3)]
    assert [result.status for result in results] == ["failed"] * 3
    [notice] = map(verified, receiver.requests)
    assert (notice["type"], Path(notice["data"]["ledger"]).name) == ("ledger.failing", "audit")


async def test_a_receiver_cannot_send_a_notice_on_to_another_address():
    with (
        web_server(lambda _: (204, {}, "")) as elsewhere,
        web_server(lambda _: (307, {"Location": elsewhere.url}, "")) as receiver,
    ):
        async with Runtime(notify=Webhook(receiver.url, SECRET)) as runtime:
            await runtime.run(shop(), "Go", principal=ANA)
    assert receiver.requests and not elsewhere.requests


@pytest.mark.parametrize(
    ("address", "words"), [("example.com/hunter2", "isn't an HTTP"), ("https://a.example/hunter2", "secret")]
)
def test_a_receiver_that_cannot_work_is_refused_at_the_start_and_not_quoted(address, words):
    with pytest.raises(InputError, match=words) as raised:
        Runtime(notify=address)
    assert "hunter2" not in str(raised.value)
