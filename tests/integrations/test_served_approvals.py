import asyncio
import time
from contextlib import asynccontextmanager
from pathlib import Path

from governed import Principal, Runtime
from governed.audit import audit
from governed.integrations.server import Access, create_app
from governed.integrations.web import carrier
from governed_cli.signing_in import trial_principals
from tests.integrations.kit import bearer, caller, hosted, token, until
from tests.kit import LEDGER, entries
from tests.runtime.shop import ANA, FAY, FRED, POLICY, refunds, shop

OTHERS = {"ana2": Principal("ana", tenant="globex"), "fay2": Principal("fay", {"role": "finance"}, "globex")}
PEOPLE = {"ana": ANA, "fay": FAY, "fred": FRED, **OTHERS}
ROUTES_WITH_AN_ID = {
    *(f"/runs/{{run}}{end}" for end in ("", "/stream", "/resume", "/cancel")),
    *("/approvals/{call}", "/approvals/{call}/withdraw", "/threads/{thread}"),
}


def everyone():
    return Access(tokens={token(name): each for name, each in PEOPLE.items()})


@asynccontextmanager
async def served(agent, **options):
    async with (
        Runtime(**options) as runtime,
        hosted(create_app(agent, runtime, everyone())) as url,
        caller(url) as http,
    ):
        yield lambda name, path, body=None: http.request(
            "GET" if body is None else "POST", path, json=body, headers=bearer(name)
        )


async def approve(ask, call, *names):
    digest = (await ask("ana", f"/approvals/{call}")).json()["arguments_digest"]
    return [
        (await ask(name, f"/approvals/{call}", {"approved": True, "arguments_digest": digest})).status_code
        for name in names
    ]


async def paused(ask, text="Refund me"):
    run = (await ask("ana", "/runs", {"input": text, "thread": "t"})).json()
    return f"/runs/{run['run_id']}", run["approvals"][0]


async def test_after_a_deploy_a_run_goes_on_by_itself_and_its_stream_is_taken_up_again():
    async with served(shop()) as ask:
        run, call = await paused(ask)
        await approve(ask, call, "ana", "fay")
    async with served(shop("New."), carry_over=True) as ask:
        stream = asyncio.ensure_future(ask("ana", f"{run}/stream"))
        await asyncio.sleep(0.2)
        assert await approve(ask, call, "fred", "fred") == [200, 200]
        assert '"output":"Refunded 900."' in (await stream).text.partition("event: ended")[2]
        assert (await ask("fay", f"/approvals/{call}")).json()["outcome"] == "Approved by ana, fay, fred. It ran."
    assert refunds() == [call] and audit(LEDGER).ok


async def test_without_carry_over_the_card_says_that_the_new_manifest_must_be_accepted():
    async with served(shop()) as ask:
        run, call = await paused(ask)
    async with served(shop("New.")) as ask:
        await approve(ask, call, "ana", "fay", "fred")
        assert "`accept`" in (await ask("fay", f"/approvals/{call}")).json()["outcome"]
        assert (await ask("ana", f"{run}/resume", {})).status_code == 409
        resumed = await ask("ana", f"{run}/resume", {"accept": shop("New.").manifest().hash})
        assert (resumed.json()["status"], refunds()) == ("paused", [])


async def test_no_route_shows_or_moves_anything_of_another_tenants():
    async with served(shop()) as ask:
        run, call = await paused(ask)
        routes = {*(await ask("ana", "/openapi.json")).json()["paths"]}
        assert {route for route in routes if "{" in route} == ROUTES_WITH_AN_ID  # a new one belongs in this test
        for name in OTHERS:
            reads = [await ask(name, path) for path in (run, f"{run}/stream", f"/approvals/{call}")]
            writes = [
                await ask(name, path, {}) for path in (f"{run}/resume", f"{run}/cancel", f"/approvals/{call}/withdraw")
            ]
            assert {reply.status_code for reply in (*reads, *writes)} == {404} == {*await approve(ask, call, name)}
        assert (await ask("ana", f"/approvals/{call}/withdraw", {})).json()["outcome"] == "Withdrawn by ana."
        assert "withdrawn" in (await ask("ana", f"{run}/resume", {})).json()["output"]
        await paused(ask)
        for path in ("/runs", "/threads/t", "/approvals", "/approvals?state=answered"):
            assert [bool((await ask(name, path)).json()) for name in ("ana", *OTHERS)] == [True, False, False]


async def test_a_served_run_ends_when_its_request_expires():
    async with served(shop(policy=POLICY | {"approvals": {"expires": "1s"}})) as ask:
        await paused(ask)
        await until(lambda: len(entries("run.finished")) == 2)
    assert [entry["state"] for entry in entries("approval.moved")] == ["expired"] and audit(LEDGER).ok


async def test_a_card_says_when_an_approved_call_failed():
    Path("refunds").mkdir()  # where the tool expects a file
    async with served(shop()) as ask:
        run, call = await paused(ask)
        await approve(ask, call, "ana", "fay", "fred")
        await ask("ana", f"{run}/resume", {})
        assert (await ask("fay", f"/approvals/{call}")).json()["outcome"].endswith("The tool failed.")


async def test_calls_that_expired_together_are_shown_so_at_once_and_all_their_runs_end(monkeypatch):
    monkeypatch.setattr(carrier, "MOST_CARRIED", 8)
    monkeypatch.setattr(carrier, "POLL_SECONDS", 0.05)
    async with served(shop()) as ask:
        for _ in range(20):
            await paused(ask)
    later = time.time() + 73 * 3_600
    monkeypatch.setattr(time, "time", lambda: later)
    async with served(shop()) as ask:
        assert "waiting" not in [card["state"] for card in (await ask("fay", "/approvals")).json()]
        await until(lambda: len(entries("run.finished")) == 40)
    assert refunds() == [] and audit(LEDGER).ok


async def test_calls_are_paged_counted_and_searched_and_only_approvers_read_the_models_words():
    async with served(shop()) as ask:
        calls = [(await paused(ask, text))[1] for text in ("one", "100% ÉTÉ", "three")]
        first = await ask("fay", "/approvals?limit=2")
        second = await ask("fay", "/approvals" + first.links["next"]["url"])
        assert [each["call"] for each in first.json() + second.json()] == calls and not second.links
        assert first.headers["x-total-count"] == "3" and "broken" in first.json()[0]["model_words"]
        [found] = (await ask("ana", "/approvals?q=%25+été+a-1042")).json()
        assert (found["call"], found["model_words"], found["earlier_calls"]) == (calls[1], "", [])
        assert (await ask("fay", "/approvals?limit=-1")).status_code == 422


async def test_the_people_that_serve_makes_up_can_approve_under_the_policy():
    people = trial_principals(shop())
    async with Runtime() as runtime:
        [request] = (await runtime.run(shop(), "Go", principal=people[0])).approvals
        for person in people:
            await runtime.approve(request.call, by=person)
        assert (await runtime.resume(shop(), request.run)).output == "Refunded 900."
