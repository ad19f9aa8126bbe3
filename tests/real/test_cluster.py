"""Workers in processes of their own, a real Temporal and a real PostgreSQL."""

import asyncio
import json
import os
import subprocess
import sys
from collections import Counter
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from governed import Agent, Principal, Runtime, ScriptedModel
from governed.audit import audit
from governed.errors import InputError, RefusedError, StateError
from governed.integrations.cluster import Cluster, Worker
from governed.integrations.cluster.effect_gate import BATCH_SECONDS
from tests.kit import ROOT, cli, entries, governed
from tests.ledger.kit import make_key
from tests.real import fleet
from tests.real.cluster_servers import Postgres, Temporal, running
from tests.runtime import shop

pytestmark = pytest.mark.real
MOST_EVENTS = 300  # in one history, where the default is 51,200
ANSWER = "a secret answer"


@pytest.fixture(scope="module")
def postgres():
    with running(Postgres) as server:
        yield server


@pytest.fixture(scope="module")
def temporal():
    limits = {"limit.historyCount.suggestContinueAsNew": 100, "limit.historyCount.error": MOST_EVENTS}
    with running(Temporal, **limits) as server:
        yield server


@pytest.fixture
def url(postgres):
    return postgres.new_database()


@pytest.fixture
async def cluster(temporal, url):
    async with Cluster(temporal.address, state=url) as client:
        yield client


@pytest.fixture
def start_worker(temporal, url):
    """`governed worker`, with a ledger and a key of its name."""
    started = []

    def start(name, *agents, options=()):
        key = make_key(f"{name}.key")
        command = [sys.executable, "-m", "governed_cli", "worker", *(f"tests.real.fleet:{each}" for each in agents)]
        command += ["--temporal", temporal.address, "--name", name, "--ledger", name, "--key", key, *options]
        with open(f"{name}.log", "w") as log:
            environment = os.environ | {"GOVERNED_STATE": url, "PYTHONPATH": str(ROOT)}
            started.append(subprocess.Popen(command, env=environment, stdout=log, stderr=log))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def working(temporal, url):
    """A worker in this process."""

    @asynccontextmanager
    async def work(name, *agents, batch=None, **options):
        async with Runtime(state=url, ledger=name, **options) as runtime:
            worker = Worker(runtime, agents, temporal=temporal.address, name=name, batch=batch)
            task = asyncio.create_task(worker.run())
            try:
                yield runtime
            finally:
                worker.stop()
                await task

    return work


def marks(run=None):
    """The run, the name and the process of each side effect."""
    lines = Path("marks").read_text().splitlines() if Path("marks").exists() else []
    return [mark for mark in map(str.split, lines) if run in (None, mark[0])]


def names(run=None):
    return [name for _, name, _ in marks(run)]


async def until(holds, seconds=120):
    async with asyncio.timeout(seconds):
        while not holds():
            await asyncio.sleep(0.02)


async def histories(cluster, run):
    """Of each execution of its workflow, the last first."""
    client, found, execution = cluster._temporal.client, [], None
    while execution != "":
        found.append(await client.get_workflow_handle(f"governed-run-{run}", run_id=execution).fetch_history())
        execution = found[-1].events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    return found


async def test_200_runs_outlast_killed_workers_and_a_restart_of_each_server(cluster, start_worker, temporal, postgres):
    options = ["--concurrency", "15"]
    workers = {name: start_worker(name, "payer", options=options) for name in ("w1", "w2", "w3")}
    threads = [f"t{number // 5}" if number % 5 < 3 else None for number in range(200)]
    runs = []

    async def start_forty_and_catch_one_in(effect):
        """Holds it there, and names its worker. Temporal chooses the worker, and may leave one without work."""
        Path(f"hold-{effect}").touch()
        seen = len(marks())
        for number in range(len(runs), len(runs) + 40):
            runs.append(await cluster.start(fleet.payer, f"{number}", thread=threads[number]))
        await until(lambda: effect in names()[seen:])
        pid = next(int(pid) for _, name, pid in marks()[seen:] if name == effect)
        return next(name for name, process in workers.items() if process.pid == pid)

    for effect, server in (("a", None), ("look_up", None), ("b", temporal), ("a", postgres), ("b", None)):
        name = await start_forty_and_catch_one_in(effect)
        if server:
            server.kill()
            Path(f"hold-{effect}").unlink()
            await asyncio.to_thread(server.start)
        else:
            workers[name].kill()
            workers[name].wait()
            Path(f"hold-{effect}").unlink()
            workers[name] = start_worker(name, "payer", options=options)
    async with asyncio.timeout(400):
        results = await asyncio.gather(*(cluster.result(fleet.payer, run) for run in runs))

    # Each ended, or waits on an unknown.
    waiting = [result for result in results if result.status != "completed"]
    assert {(result.status, each.rule) for result in waiting for each in result.approvals} == {
        ("paused", "unknown_outcome")
    }
    assert all(result.approvals for result in waiting)
    # Nothing happened twice, nothing was skipped, and nothing got past a count or a label.
    assert max(Counter((run, name) for run, name, _ in marks() if name != "look_up").values()) == 1
    assert all({"a", "b"} <= set(names(each.run_id)) for each in results if each.status == "completed")
    assert "third" not in names() and not Path("out").exists()
    # Turns kept their order, in the thread and in what they did.
    for thread in set(threads) - {None}:
        turns = [result for result in results if result.thread == thread and result.status == "completed"]
        assert [each.turn for each in turns] == [*range(1, len(turns) + 1)]
        order = [each.run_id for each in turns]
        assert (done := [run for run, *_ in marks() if run in order]) == sorted(done, key=order.index)

    await until(lambda: all(Path(f"{name}.log").read_text().count("is serving") for name in workers))
    for process in workers.values():
        process.terminate()
    assert [await asyncio.to_thread(process.wait) for process in workers.values()] == [0, 0, 0]
    keys = [f"--key={name}.key.pub" for name in workers]
    whole = cli("ledger", "audit", *workers, *keys, "--json")
    assert (whole.exit_code, json.loads(whole.stdout)["runs"]) == (0, 200), whole.stdout
    assert cli("ledger", "report", *workers, *keys).exit_code == 0
    for command in ("audit", "report"):
        partial = cli("ledger", command, "w1", "w3", *keys, *(["-o", "-"] if command == "report" else []))
        assert partial.exit_code in (1, 3) and 'ledger of the worker "w2"' in partial.stdout.replace("&quot;", '"')
    moved = sum("follows" in entry for name in workers for entry in entries("run.resumed", name))
    print(f"\n{len(results) - len(waiting)} completed, {len(waiting)} wait on an unknown, {moved} takeovers")


async def test_after_a_kill_a_payment_waits_for_a_person_and_an_idempotent_call_is_repeated(cluster, start_worker):
    first = start_worker("w1", "slow", "asker")
    for name in ("look_up", "small"):
        Path(f"hold-{name}").touch()
    looking, paying = await cluster.start(fleet.slow, "Go"), await cluster.start(fleet.asker, "Go")
    await until(lambda: len(marks()) == 2)
    first.kill()
    first.wait()
    for hold in Path().glob("hold-*"):
        hold.unlink()
    start_worker("w2", "slow", "asker")

    assert (await cluster.result(fleet.slow, looking)).output == ANSWER
    [doubt] = (await cluster.result(fleet.asker, paying)).approvals
    assert (names(looking), names(paying), doubt.rule) == (["look_up"] * 2 + ["a", "b"], ["small"], "unknown_outcome")
    assert [each["status"] for each in entries("tool.finished", "w2") if each["run"] == paying] == ["unknown"]
    assert any('from the worker "w1"' in each.message for each in audit(["w2"]).findings)


async def test_a_paused_run_holds_no_worker_nor_its_thread_and_an_approval_wakes_it(cluster, working, url):
    ann, greeter = Principal("secret-ann"), Agent("greeter", model=ScriptedModel(["Hello."]))
    async with working("w1", fleet.asker, greeter, concurrency=1) as runtime:
        paused = await cluster.run(fleet.asker, "a secret question", principal=ann, thread="secret-thread")
        assert (await cluster.run(greeter, "Hi", principal=ann, thread="secret-thread")).turn == 1
        with pytest.raises(RefusedError, match="belongs to the cluster"):
            await runtime.resume(fleet.asker, paused.run_id)
    [request] = await cluster.approvals()
    assert (paused.status, [request]) == ("paused", [*paused.approvals])
    with pytest.raises(InputError, match="made this request"):
        await cluster.approve(request.call, by=ann)
    await cluster.approve(request.call, by="secret-op")
    async with working("w2", fleet.asker, keep_journals=True) as runtime:
        result = await cluster.result(fleet.asker, paused.run_id)
        assert (await runtime.replay(fleet.asker, paused.run_id)).differences == []
    assert (result.output, result.turn, names()) == (ANSWER, 2, ["small", "large"])
    assert audit(["w1", "w2"]).ok

    events = [event for history in await histories(cluster, paused.run_id) for event in history.events]
    thread = events[0].workflow_execution_started_event_attributes.parent_workflow_execution.workflow_id
    assert [e.workflow_execution_signaled_event_attributes.signal_name for e in events].count("wake") == 1
    events += (await cluster._temporal.client.get_workflow_handle(thread).fetch_history()).events
    stored = b"".join(event.SerializeToString() for event in events)
    assert paused.run_id.encode() in stored and b"secret" not in stored and b"large" not in stored


async def test_compositions_graphs_and_children_run_and_the_command_line_answers_them(cluster, working, url):
    async with working("w1", fleet.team, fleet.walker):
        both, paused = await asyncio.gather(cluster.run(fleet.team, "Go"), cluster.run(fleet.walker, "Go"))
        assert (both.output, sorted(names(both.run_id))) == ((ANSWER, ANSWER), ["left", "right"])
        answer = "approvals", "approve", paused.approvals[0].call, "--by=op", "--state", url
        assert (await asyncio.to_thread(cli, *answer)).exit_code == 0
        result = await cluster.result(fleet.walker, paused.run_id)
    assert (result.output, names(result.run_id)) == (len(ANSWER), ["node", "small", "large"])
    assert audit(["w1"]).ok


async def test_a_worker_waits_for_a_whole_quorum_and_goes_on_without_a_call_that_is_withdrawn(cluster, working):
    async with working("w1", shop.before):
        paid, dropped = [await cluster.run(shop.before, "Go", principal=shop.ANA) for _ in range(2)]
        assert await cluster.approvals(principal=Principal("fay", {"role": "finance"}, "globex")) == []
        await cluster.withdraw(dropped.approvals[0].call, by=shop.ANA)
        assert "withdrawn" in (await cluster.result(shop.before, dropped.run_id)).output
        for person in (shop.ANA, shop.FAY, shop.FRED):
            assert (await cluster.result(shop.before, paid.run_id)).status == "paused"
            await cluster.approve(paid.approvals[0].call, by=person, reason="Fine.")
        assert (await cluster.result(shop.before, paid.run_id)).output == "Refunded 900."
    assert shop.refunds() == [paid.approvals[0].call] and audit(["w1"]).ok


async def test_a_run_goes_on_without_its_call_when_the_request_expires(cluster, working):
    policy = {"tools": {"pay": {"approval": "required"}}, "approvals": {"expires": "1s"}}
    agent = Agent("a", model=ScriptedModel([fleet.paying("a"), "Done."]), tools=[fleet.pay], policy=policy)
    async with working("w1", agent):
        run = await cluster.start(agent, "Go")
        while (result := await cluster.result(agent, run)).status == "paused":
            await asyncio.sleep(0.2)
    assert (result.output, names(), entries("approval.moved", "w1")[0]["state"]) == ("Done.", [], "expired")


async def test_a_run_goes_only_to_workers_that_hold_its_manifest(cluster, working):
    old, new = (fleet.agent("same", fleet.paying("a"), most=most) for most in (1, 2))
    async with working("old", old):
        early = await cluster.start(new, "Go")
        assert (await cluster.run(old, "Go")).output == ANSWER and names(early) == []
        async with working("new", new):
            await asyncio.gather(cluster.result(new, early), *(cluster.run(each, "Go") for each in (old, new) * 4))
    for name, agent in (("old", old), ("new", new)):
        assert [entry["manifest"] for entry in entries("run.started", name)] == [agent.manifest().hash] * 5


async def test_a_long_run_with_a_large_input_stays_within_temporals_limits(cluster, working):
    async with working("w1", fleet.lengthy, batch=1):
        result = await cluster.run(fleet.lengthy, "x" * (5 << 20))
    sizes = [len(history.events) for history in await histories(cluster, result.run_id)]
    assert (result.output, len(marks()), entries("run.resumed", "w1")) == (ANSWER, 40, [])
    assert sum(sizes) > MOST_EVENTS > max(sizes)


@pytest.mark.parametrize("down", ["temporal", "postgres"])
async def test_a_server_that_is_down_stops_the_run_before_its_next_tool(
    cluster, working, request, down, caplog, monkeypatch
):
    server = request.getfixturevalue(down)
    monkeypatch.setattr("governed.integrations.cluster.effect_gate.PATIENCE_SECONDS", 3)
    monkeypatch.setattr("governed.runtime.state.postgres.journals.OUTCOME_SECONDS", 1)
    async with working("w1", fleet.slow):
        Path("hold-look_up").touch()
        run = await cluster.start(fleet.slow, "Go")
        await until(marks)
        server.kill()
        try:
            await asyncio.sleep(BATCH_SECONDS)
            Path("hold-look_up").unlink()
            await until(lambda: f"run {run} will be tried again" in caplog.text)
            assert f"127.0.0.1:{server.port}" in caplog.text and names() == ["look_up"]
            with pytest.raises(StateError, match=f"127.0.0.1:{server.port}"):
                await cluster.start(fleet.slow, "Go")
        finally:
            await asyncio.to_thread(server.start)
        assert (await cluster.result(fleet.slow, run)).output == ANSWER
    assert [name for name in names() if name != "look_up"] == ["a", "b"] and audit(["w1"]).ok


async def test_a_worker_that_starts_in_an_outage_waits(cluster, working, postgres, caplog):
    run = await cluster.start(fleet.slow, "Go")
    postgres.kill()
    async with working("w1", fleet.slow):
        try:
            await until(lambda: "waiting, since the database" in caplog.text)
        finally:
            await asyncio.to_thread(postgres.start)
        assert (await cluster.result(fleet.slow, run)).output == ANSWER


async def test_a_worker_that_stops_finishes_its_call_and_hands_the_run_on(cluster, working):
    Path("hold-a").touch()
    async with working("w1", fleet.slow):
        run = await cluster.start(fleet.slow, "Go")
        await until(lambda: "a" in names())
        asyncio.get_running_loop().call_later(0.5, Path("hold-a").unlink)
    async with working("w2", fleet.slow):
        assert (await cluster.result(fleet.slow, run)).output == ANSWER
    assert names() == ["look_up", "a", "b"] and audit(["w1", "w2"]).ok


async def test_a_run_can_be_cancelled_in_a_call_in_a_queue_or_in_a_pause(cluster, working):
    Path("hold-a").touch()
    async with working("w1", fleet.slow, fleet.asker):
        paused = await cluster.run(fleet.asker, "Go")
        busy, queued, by_operator = [await cluster.start(fleet.slow, "Go", thread=each) for each in ("t", "t", None)]
        await until(lambda: names().count("a") == 2)
        await cluster._temporal.client.get_workflow_handle(f"governed-run-{by_operator}").cancel()
        assert [await cluster.cancel(run) for run in (queued, busy, paused.run_id)] == [True] * 3
        for run in (busy, queued, by_operator, paused.run_id):
            assert (await cluster.result(fleet.slow, run)).status == "cancelled"
    assert ("b" in names(), names(queued), await cluster.approvals()) == (False, [], [])
    assert not await cluster.cancel(busy) and audit(["w1"]).ok


async def test_a_failure_is_a_result_and_an_erased_run_is_gone(cluster, working, postgres, url):
    agent = Agent("a", model=ScriptedModel([]))
    async with working("w1", agent):
        result = await cluster.run(agent, "hunter2", principal=Principal("ann"))
    assert result.status == "failed" and result.reason and b"hunter2".hex() in postgres.dump(url)
    assert (await asyncio.to_thread(cli, "ledger", "erase", "w1", "--principal=ann", "--state", url)).exit_code == 0
    assert b"hunter2".hex() not in postgres.dump(url)
    with pytest.raises(InputError, match="has no run"):
        await cluster.result(agent, result.run_id)


def test_a_worker_that_cannot_start_says_why(temporal, url):
    Path("other.json").write_text(fleet.asker.manifest().to_json())
    good = "--temporal", temporal.address, "--state", url
    for options, variables, code, words in (
        (good[:2], {}, 2, "needs its state in PostgreSQL"),
        ((*good, "--manifest", "other.json"), {}, 1, "isn't a pinned one"),
        ((*good, "--state", url.replace("pa55", "x")), {}, 1, "password authentication failed"),
        ((*good, "--temporal", "nowhere"), {}, 2, "must be HOST:PORT"),
        (good, {"TEMPORAL_NAMESPACE": "absent"}, 1, "absent"),
    ):
        done = governed("worker", "tests.real.fleet:slow", *options, env={"PYTHONPATH": str(ROOT)} | variables)
        assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (code, True, False), done.stderr


@pytest.mark.parametrize("thread", [None, "t"])
async def test_a_client_stops_waiting_for_a_workflow_that_was_terminated(cluster, thread, monkeypatch):
    monkeypatch.setattr("governed.integrations.cluster.client._CHECK_SECONDS", 0.05)
    agent = Agent("idle", model=ScriptedModel(["Done."]))
    run = await cluster.start(agent, "Go", thread=thread)
    waiting = asyncio.create_task(cluster.result(agent, run))
    assert not (await asyncio.wait([waiting], timeout=0.5))[0]  # there is no worker yet, which is no failure

    temporal = cluster._temporal
    workflow = temporal._workflow_of(("", thread)) if thread else f"governed-run-{run}"
    await temporal.client.get_workflow_handle(workflow).terminate()
    with pytest.raises(StateError, match="is over, and left no result"):
        await waiting
