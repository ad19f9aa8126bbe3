"""An approval from its question to its end. tests/real/test_postgres.py runs the class against PostgreSQL."""

import asyncio
import os
import random
import time
from collections import Counter
from itertools import product
from pathlib import Path

import pytest

from governed import Agent, Approval, Deny, Ledger, Principal, Runtime, ScriptedModel
from governed.audit import audit
from governed.errors import InputError, RefusedError
from governed.ledger.entry import time_text
from governed.ledger.recorder import Recorder
from governed.memory import VectorMemory
from governed.runtime import Quota
from tests.audit.kit import first
from tests.kit import LEDGER, cli, entries
from tests.ledger.kit import make_key, rechain
from tests.memory.test_memory import Letters
from tests.runtime.approval_model import HOSTS, World
from tests.runtime.shop import ANA, FAY, FLO, FRED, refunds, shop

HOUR = 3_600
SEEDS = range(int(os.environ.get("GOVERNED_SEEDS", "0"))) or [0, 1, 24, 45]  # the last two resume a run after a kill
MANAGED = {"tools": {"refund": {"approval": "required"}}}


def states(folder=LEDGER):
    return [entry["state"] for entry in entries("approval.moved", folder)]


async def approved(runtime, agent, people=(ANA, FAY, FRED)):
    paused = await runtime.run(agent, "Refund me", principal=ANA)
    for person in people:
        await runtime.approve(paused.approvals[0].call, by=person)
    return paused.run_id


class TestApprovalLife:
    @pytest.fixture
    def state(self):
        return "state"

    @pytest.fixture
    def clock(self, monkeypatch):
        now = [time.time()]
        monkeypatch.setattr(time, "time", lambda: now[0])
        return now

    async def test_each_answer_is_recorded_when_it_is_given_and_outlasts_the_requests_expiry(self, state, clock):
        agent, began = shop(policy=MANAGED | {"approvals": {"by": {"role": "finance"}, "expires": "1h"}}), clock[0]
        async with Runtime(state=state) as runtime:
            [request] = (await runtime.run(agent, "Go", principal=ANA)).approvals
            with pytest.raises(InputError, match="made this request"):
                await runtime.approve(request.call, by=ANA)
            for _ in range(2):
                await runtime.approve(request.call, by=FAY, reason="a private note")
            refused, given = entries("approval.decided")
            clock[0] += 5 * HOUR
            assert (await runtime.resume(agent, request.run)).output == "Refunded 900."
        assert (refused["decision"], given["at"], given["attributes"]) == (
            "invalid",
            time_text(began),
            {"role": ["finance"]},
        )
        assert given["reason_digest"] and "private" not in str(entries())
        assert states() == ["approved", "taken", "ran"] and audit(LEDGER).ok

    async def test_the_command_records_its_answer_on_another_host_and_the_runs_ledger_stands_alone(self, state):
        async with Runtime(state=state) as runtime:
            [request] = (await runtime.run(shop(policy=MANAGED), "Go")).approvals
            await asyncio.to_thread(
                cli, "approvals", "approve", request.call, "--by=op", "--state", state, "--ledger=b"
            )
            [original] = entries("approval.decided", "b")
            await runtime.resume(shop(policy=MANAGED), request.run)
        assert entries("approval.decided")[0]["at"] == original["at"]
        assert [(each.ok, each.approvals) for each in map(audit, (LEDGER, "b", [LEDGER, "b"]))] == [(True, 1)] * 3

    async def test_two_tenants_whose_users_have_the_same_ids_share_nothing(self, state):
        ana, fay = Principal("ana", tenant="globex"), Principal("fay", {"role": "finance"}, "globex")
        hello = Agent("hello", model=ScriptedModel(["Hi."]))
        async with Runtime(state=state, quota=Quota(max_runs=2)) as runtime:
            for person in (ANA, ana):
                assert (await runtime.run(hello, person.tenant, principal=person, thread="t")).turn == 1
            [ours], [theirs] = [(await runtime.run(shop(), "Go", principal=each)).approvals for each in (ANA, ana)]
            assert [await runtime.approvals(principal=each) for each in (FAY, fay)] == [[ours], [theirs]]
            for stranger in (ana, fay, Principal("fay", {"role": "finance", "tenant": "acme"})):
                for act in (runtime.approve, runtime.reject, runtime.withdraw):
                    with pytest.raises(InputError, match="no call"):
                        await act(ours.call, by=stranger)

            async def command(*words):
                return await asyncio.to_thread(cli, *words, "--state", state)

            assert ours.call not in (await command("approvals", "list", "--tenant=globex")).stdout
            for verb, tenant in product(("approve", "reject", "withdraw"), (["--tenant=globex"], [])):
                assert "no call" in (await command("approvals", verb, ours.call, "--by=op", *tenant)).stderr
            assert ours.run not in cli("ledger", "export", "--principal=ana", "--tenant=globex").stdout
            assert (await command("ledger", "erase", LEDGER, "--principal=ana", "--tenant=globex")).exit_code == 0
            assert [len(await runtime.history("t", principal=each)) for each in (ANA, ana)] == [2, 0]
            assert await runtime.approvals() == [ours]

    async def test_erasing_a_user_leaves_the_vectors_and_payloads_of_their_namesake_in_another_tenant(self, state):
        twin, memory = Principal("ana", tenant="globex"), VectorMemory(nearest=1, recent=0, embedder=Letters())
        echo = ScriptedModel([lambda request: " ".join(message.text for message in request.messages)])
        chat, key = Agent("chat", model=echo, memory=memory), make_key("payload.key")
        async with Runtime(state=state, ledger=Ledger(LEDGER, payload_key=key)) as runtime:
            for person in (ANA, twin):
                await runtime.run(shop(), "Go", principal=person)
                for text in ("X", "Y", "X"):
                    said = await runtime.run(chat, f"{text} of {person.tenant}", principal=person, thread="t")
            assert "X of globex" in said.output and "acme" not in said.output

            erasing = "ledger", "erase", LEDGER, "--principal=ana", "--tenant=globex", "--state", state
            await asyncio.to_thread(cli, *erasing)
            embedded = memory.embedder.embedded
            said = await runtime.run(chat, "Y", principal=ANA, thread="t")
            assert "Y of acme" in said.output and memory.embedder.embedded == embedded + 2  # the last turn, and "Y"
        kept = [cli("ledger", "show", f"--tenant={name}", "--payload-key", key).stdout for name in ("acme", "globex")]
        assert ["A-1042" in shown for shown in kept] == [True, False]

    async def test_answers_and_resumptions_that_race_on_two_hosts_run_the_call_once(self, state):
        async with Runtime(state=state, ledger="a") as one, Runtime(state=state, ledger="b") as two:
            [request] = (await one.run(shop(), "Go", principal=ANA)).approvals
            answers = [host.approve(request.call, by=each) for each in (ANA, FAY, FRED, FLO) for host in (one, two)]
            outcomes = await asyncio.gather(*answers, return_exceptions=True)
            await asyncio.gather(*(host.resume(shop(), request.run) for host in (one, two)), return_exceptions=True)
        assert sum(isinstance(each, InputError) for each in outcomes) == 2  # the third from finance, on each host
        assert refunds() == [request.call] and audit(["a", "b"]).findings == []

    @pytest.mark.parametrize("seed", SEEDS)
    async def test_no_order_of_events_runs_a_call_twice_or_with_too_few_or_loses_an_answer(
        self, state, seed, clock, monkeypatch
    ):
        world = World(state, random.Random(seed), clock)
        monkeypatch.setattr(Recorder, "write", world.dying(Recorder.write))
        for _ in range(70):
            await world.step()
        await world.settle()

        due = [call.id for call in world.calls if call.is_approved and not call.end]
        assert Counter(refunds()) == Counter(due)
        answers = [each for host in HOSTS for each in entries("approval.decided", host)]
        recorded = {(each["call"], each["approver"], each["at"]) for each in answers if each["decision"] == "approve"}
        assert recorded and recorded == world.answers
        ends = {(each["call"], each["state"], each["at"]) for host in HOSTS for each in entries("approval.moved", host)}
        assert {(call.id, call.end, time_text(call.ended)) for call in world.calls if call.end} <= ends
        assert audit(HOSTS).findings == []


async def test_a_confirmation_stands_in_for_nobody_and_nobody_for_it():
    async with Runtime() as runtime:
        for people in ((ANA, FAY, FAY), (FAY, FRED)):
            assert (await runtime.resume(shop(), await approved(runtime, shop(), people))).status == "paused"
        for other in (FLO, "ana"):
            with pytest.raises(InputError):
                await runtime.approve((await runtime.approvals())[1].call, by=other)
    assert refunds() == []


async def test_by_may_name_the_requesters_own_attribute():
    agent = shop(policy=MANAGED | {"approvals": {"by": {"region": "${principal.region}"}}})
    async with Runtime() as runtime:
        with pytest.raises(InputError, match="region eu"):
            await approved(runtime, agent, [Principal("sam", {"region": "us"}, "acme")])
        await runtime.resume(agent, await approved(runtime, agent, [Principal("eva", {"region": "eu"}, "acme")]))
        assert "Nobody could approve" in (await runtime.run(agent, "Go", principal=FAY)).output
    assert len(refunds()) == 1 and audit(LEDGER).ok


async def test_a_deploy_keeps_a_no_and_asks_again_if_the_approvers_have_changed():
    async with Runtime(carry_over=True) as runtime:
        stricter = shop(policy={"tools": {"refund": {"approval": "required", "approvers": {"by": {"role": "cfo"}}}}})
        assert (await runtime.resume(stricter, await approved(runtime, shop()))).status == "paused"
        [request] = await runtime.approvals()
        await runtime.reject(request.call, by=FAY)
        assert "rejected" in (await runtime.resume(shop(policy={}), request.run)).output
    assert refunds() == [] and audit(LEDGER).ok


async def test_interceptors_look_again_after_an_approver_has_answered():
    shipped = []

    def approver(request):
        shipped.append(True)
        return Approval(True, "op")

    agent = shop(policy=MANAGED, interceptors=[lambda ctx, call: Deny("It has shipped.") if shipped else None])
    async with Runtime(approver=approver) as runtime:
        assert (await runtime.run(agent, "Go")).output == "Denied: It has shipped."
    assert states()[-1] == "denied" and audit(LEDGER).ok


async def test_a_later_turn_hears_that_a_call_waits_until_its_run_is_abandoned():
    echo = Agent("echo", model=ScriptedModel([lambda request: str(request.instructions)]))
    async with Runtime() as runtime:
        paused = await runtime.run(shop(), "Go", principal=ANA, thread="t")
        assert paused.approvals[0].call in (await runtime.run(echo, "Well?", principal=ANA, thread="t")).output
        with pytest.raises(RefusedError, match="belongs to"):
            await runtime.abandon(echo, paused.run_id)
        await runtime.abandon(shop(), paused.run_id)
        assert "wait" not in (await runtime.run(echo, "Well?", principal=ANA, thread="t")).output
    assert states() == ["withdrawn"] and not any(Path(".governed/state/journals").iterdir()) and audit(LEDGER).ok


@pytest.mark.parametrize(
    ("who", "forged", "words"),
    [
        ("fred", {"approver": "fay"}, "2 approvers with role finance"),
        ("fred", {"attributes": {}}, "2 approvers with role finance"),
        ("ana", {"approver": "bob"}, "confirmation"),
        ("fred", {"tenant": "globex"}, "another tenant"),
        ("fred", {"at": "2999-01-01T00:00:00.000000Z"}, "had expired"),
        ("fred", {"decision": "reject"}, "was rejected"),
    ],
)
async def test_the_audit_counts_the_approvers_again(who, forged, words):
    async with Runtime() as runtime:
        await runtime.resume(shop(), await approved(runtime, shop()))
    first(found := entries(), approver=who).update(forged)
    rechain(found)
    assert words in audit(LEDGER).findings[0].message
