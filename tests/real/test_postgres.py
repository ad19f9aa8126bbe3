"""Shared state, against a real PostgreSQL."""

import asyncio
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from governed import Agent, Approval, Ledger, Principal, Proceed, Runtime, ScriptedModel, ToolCall, tool
from governed.audit import audit
from governed.errors import StateError
from governed.runtime.state.choosing import open_store
from governed.runtime.state.postgres import migrations
from governed.runtime.state.rows import PausedRow
from tests.business import store_front, test_state
from tests.kit import ROOT, entries, governed, write
from tests.real.cluster_servers import ENCODED, PASSWORD, Postgres, running
from tests.runtime import crashing, test_approval_life, test_store

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def postgres():
    with running(Postgres) as server:
        yield server


@pytest.fixture
def url(postgres):
    return postgres.new_database()


class TestPostgresStore(test_store.TestStore):
    @pytest.fixture
    def state(self, url):
        return url


class TestPostgresBusinessState(test_state.TestBusinessState):
    @pytest.fixture
    def state(self, url):
        store_front.reset()
        return url


class TestPostgresApprovals(test_approval_life.TestApprovalLife):
    @pytest.fixture
    def state(self, url):
        return url


async def test_a_request_that_the_first_version_stored_is_listed_and_answered(postgres, url, monkeypatch):
    with closing(sqlite3.connect(f"file:{ROOT}/tests/compatibility/v1/state/state.db?immutable=1", uri=True)) as old:
        call, root, request = old.execute("SELECT call, root, request FROM approvals").fetchone()
    with monkeypatch.context() as earlier:
        earlier.setattr(migrations, "STEPS", migrations.STEPS[:1])
        store = open_store(url)
        await store.journals()
        statement = "INSERT INTO governed.approvals (call, root, digest, request) VALUES ($1, $2, '', $3)"
        await store.server.rows(statement, call, root, request.encode())
        await store.aclose()
    async with Runtime(state=url) as runtime:
        assert [each.call for each in await runtime.approvals()] == [call]
        await runtime.reject(call, by="op")
        assert await runtime.approvals() == []


def payer(pay, *amounts, **options):
    script = ScriptedModel([*(ToolCall("pay", {"amount": amount}) for amount in amounts), "Done."])
    policy = {"tools": {"pay": {"max_calls": 9, "arguments": {"amount": {"max_total": 100}}}}}
    return Agent("payer", model=script, tools=[pay], policy=policy, **options)


async def test_replicas_that_start_at_once_migrate_once_and_a_later_step_keeps_the_data(postgres, url, monkeypatch):
    stores = [open_store(url) for _ in range(4)]
    await asyncio.gather(*(store.add_turn(("", "t"), test_store.turn(str(n))) for n, store in enumerate(stores)))
    await asyncio.gather(*(store.aclose() for store in stores))
    with monkeypatch.context() as later:
        later.setattr(migrations, "STEPS", (*migrations.STEPS, "ALTER TABLE governed.turns ADD more text"))
        assert len(await stores[0].turns(("", "t"))) == 4
    assert postgres.sql(url, "SELECT count(*) FROM governed.migrations") == str(len(migrations.STEPS) + 1)
    with pytest.raises(StateError, match="which is newer"):
        await stores[1].turns(("", "t"))
    await asyncio.gather(*(store.aclose() for store in stores))


async def test_a_database_that_is_down_stops_the_run_before_its_next_tool_and_it_goes_on_later(postgres, url):
    paid, outages = [], [2]

    @tool
    async def pay(amount: int) -> str:
        paid.append(amount)
        return "paid"

    class Outage:
        def before_tool(self, ctx, call):
            if call.arguments["amount"] in outages:
                outages.clear()
                postgres.kill()
            return Proceed()

    agent = payer(pay, 1, 2, 3, interceptors=[Outage()])
    async with Runtime(state=url, ledger="one") as one, Runtime(state=url, ledger="two") as two:
        stopped = await one.run(agent, "Go", thread="t")
        try:
            assert (stopped.status, paid) == ("failed", [1])
            assert f"the database 127.0.0.1:{postgres.port}/" in stopped.reason
        finally:
            postgres.start()
        await one.approvals()  # it lives and has connected again, so it must give the run up itself
        await asyncio.sleep(2.5)
        assert ((await two.resume(agent, stopped.run_id)).output, paid) == ("Done.", [1, 2, 3])
    assert audit(["one", "two"]).ok


async def test_an_outcome_outlasts_a_restart_of_the_database(postgres, url):
    restarts = []

    @tool
    async def pay(amount: int) -> str:
        postgres.kill()
        restarts.append(asyncio.get_running_loop().run_in_executor(None, postgres.start))
        return "paid"

    async with Runtime(state=url) as runtime:
        result = await runtime.run(payer(pay, 1), "Go")
    await asyncio.gather(*restarts)
    assert (result.output, len(restarts)) == ("Done.", 1)


async def test_a_replica_that_was_cut_off_starts_nothing_after_another_took_the_run(postgres, url):
    paid, inside, leave = [], asyncio.Event(), asyncio.Event()

    @tool
    async def pay(amount: int) -> str:
        paid.append(amount)
        if amount == 1:
            inside.set()
            await leave.wait()
        return "paid"

    agent = payer(pay, 1, 2)
    async with Runtime(state=url, ledger="one") as one:
        cut_off = one.spawn(agent, "Go")
        await inside.wait()
        postgres.sql(url, "UPDATE governed.holds SET session = 1")  # as when its session has ended
        async with Runtime(state=url, ledger="two", approver=lambda _: Approval(False, "op")) as two:
            assert (await two.resume(agent, cut_off.run_id)).output == "Done."
        leave.set()
        assert "lost run" in (await cut_off).reason
    assert paid == [1, 2] and audit(["one", "two"]).ok
    assert [entry["status"] for entry in entries("tool.finished", "two")] == ["unknown", "not_run", "ok"]


async def test_a_replica_that_falls_silent_loses_its_runs(url, monkeypatch):
    silent, other = open_store(url), open_store(url)
    with monkeypatch.context() as frozen:
        frozen.setattr("governed.runtime.state.postgres.connecting.SILENT_SECONDS", 1)
        frozen.setattr("governed.runtime.state.postgres.database._PING_SECONDS", 60)
        journal = await silent.create_journal(test_store.header(test_store.A))
    await asyncio.sleep(2)
    await other.claim_journal(test_store.A)
    with pytest.raises(StateError, match="lost run"):
        await journal.append(PausedRow(run=test_store.A, seconds=0))
    await asyncio.gather(silent.aclose(), other.aclose())


async def test_a_run_killed_at_any_boundary_goes_on_at_a_replica_that_cannot_read_its_ledger(postgres, url, work):
    subprocess.run([sys.executable, crashing.__file__], check=True, env=os.environ | {"GOVERNED_STATE": url})
    doubts = 0
    for folder in sorted(work.iterdir()):
        os.chdir(folder)
        started = entries("run.started")
        if not started or not postgres.sql(url, f"SELECT run FROM governed.journals WHERE run = '{started[0]['run']}'"):
            continue
        shutil.move(".governed/ledger", "first")
        before, doubted = Path("paid").read_text() if Path("paid").exists() else "", []

        def reject(request, doubted=doubted):
            doubted.append(request.arguments["name"])
            return Approval(False, "op")

        async with Runtime(state=url, ledger="second", approver=reject) as runtime:
            assert (await runtime.resume(crashing.build(), started[0]["run"])).output == "end", folder.name
        paid = Path("paid").read_text()
        assert sorted(paid) == sorted({*before, *set("abc").difference(doubted)}), folder.name
        result = audit(["second", "first"])
        assert (result.findings, result.open, result.runs > 0) == ([], [], True), folder.name
        doubts += bool(doubted)
    assert len([*work.iterdir()]) > 30 and doubts >= 6


async def test_audit_names_a_ledger_that_is_missing_or_cut_short(url):
    for ledger in ("one", "two"):
        async with Runtime(state=url, ledger=ledger) as runtime:
            if ledger == "one":
                paused = await runtime.run(test_store.refunder(), "Go")
            else:
                await runtime.approve(paused.approvals[0].call, by="op")
                await runtime.resume(test_store.refunder(), paused.run_id)
    [missing] = audit(["two"]).findings
    assert entries("ledger.created", "one")[0]["origin"] in missing.message and "is missing" in missing.message
    [segment] = Path("one").glob("*.jsonl")
    segment.write_text("".join(segment.read_text().splitlines(keepends=True)[:3]))
    assert ["has fewer here" in each.message for each in audit(["one", "two"]).findings] == [True]


async def test_erase_reaches_the_database(postgres, url):
    async with Runtime(state=url, ledger=Ledger("audit"), keep_journals=True) as runtime:
        for name, text in (("ann", "hunter2"), ("bob", "swordfish")):
            for agent in (Agent("a", model=ScriptedModel(["Hello."])), test_store.refunder()):
                await runtime.run(agent, text, principal=Principal(name), thread="t")
    assert b"hunter2".hex() in postgres.dump(url)
    assert governed("ledger", "erase", "audit", "--principal", "ann", "--state", url).returncode == 0
    assert b"hunter2".hex() not in postgres.dump(url) and b"swordfish".hex() in postgres.dump(url)


def test_the_password_shows_nowhere(postgres, url, work):
    write({"app.py": "from tests.runtime.test_store import refunder\nagent = refunder()"})
    environment = {"PYTHONPATH": str(Path(__file__).parents[2])}
    states = {
        url: (3, "is paused"),
        url.replace("pa55", "pa55x"): (1, "password authentication failed"),
        url + "x": (1, "does not exist"),
        url + "?sslmode=never": (1, "sslmode"),
        f"{url.replace(':' + ENCODED, '')}?password={ENCODED}&no_such={ENCODED}": (1, "no_such"),
    }
    for state, (code, words) in states.items():
        done = governed("run", "app:agent", "Go", "--json", "--debug", "--state", state, env=environment)
        assert (done.returncode, words in done.stderr) == (code, True), done.stderr
        (work / f"output-{hash(state)}").write_text(done.stdout + done.stderr)
    kept = postgres.dump(url).encode() + b"".join(each.read_bytes() for each in work.rglob("*") if each.is_file())
    assert [form for form in (PASSWORD, ENCODED, "s3cret", b"s3cret".hex()) if form.encode() in kept] == []
