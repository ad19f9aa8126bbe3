import asyncio
import json
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from governed import Agent, Ledger, Principal, Runtime, ScriptedModel, ToolCall, tool
from governed.audit import audit
from governed.formats.notes import Note, SigningKey
from governed.ledger import proofs, verify
from governed.ledger.segments import segments
from governed.memory import Summarising, VectorMemory
from tests.audit.kit import serve
from tests.kit import LEDGER, cli, entries
from tests.ledger.kit import KEY, PUBLIC, files_holding, fill, make_key

ANN, BOB = Principal("ann"), Principal("bob")


@tool
async def look_up(text: str) -> str:
    return f"found {text}"


@tool
async def send(text: str) -> str:
    return "sent"


class Lengths:
    name = "lengths"

    async def embed(self, texts):
        return [[len(text), 1.0] for text in texts]


def repeater(tool_name, memory=None):
    """Passes what the user said to a tool, and answers with the result."""
    script = [
        lambda asked: ToolCall(tool_name, {"text": asked.messages[-1].text}),
        lambda asked: asked.messages[-1].text,
    ]
    policy = {"tools": {"send": {"approval": "required"}}}
    return Agent("a", model=ScriptedModel(script), tools=[look_up, send], policy=policy, memory=memory)


def signed_ledger(**options):
    return Ledger(LEDGER, key=make_key(), payload_key=make_key("payload.key"), **options)


async def leave_traces(principal, text):
    """In journals, a thread with its vectors and summary, an open approval, and payloads. Returns the runs' ids."""
    vectors = VectorMemory(nearest=1, recent=0, embedder=Lengths())
    summary = Summarising(after=1, keep=0, model=ScriptedModel([lambda asked: asked.messages[0].text]))
    turns = [(vectors, text), (vectors, "more"), (vectors, "more"), (summary, "more")]
    async with Runtime(ledger=signed_ledger(), keep_journals=True) as runtime:
        done = [
            await runtime.run(repeater("look_up", each), said, principal=principal, thread="t") for each, said in turns
        ]
        done.append(await runtime.run(repeater("send"), text, principal=principal))
    assert [each.status for each in done] == ["completed"] * 4 + ["paused"]
    return [each.run_id for each in done]


def vector_runs():
    with closing(sqlite3.connect(".governed/state/state.db")) as database:
        return {run for (run,) in database.execute("SELECT run FROM vectors")}


def decrypted():
    return cli("ledger", "export", "--payload-key", "payload.key").stdout


async def erase(*options):
    return await asyncio.to_thread(cli, "ledger", "erase", LEDGER, "--key", KEY, *options)


@pytest.mark.parametrize("by", ["principal", "run"])
async def test_after_erase_the_text_is_in_no_file_and_the_ledger_holds(by):
    runs, others = await leave_traces(ANN, "hunter2"), await leave_traces(BOB, "swordfish")
    kept = shutil.copy(f"{LEDGER}/checkpoint", "kept")
    assert "state.db" in files_holding("hunter2", ".governed") and files_holding("hunter2", LEDGER) == []
    assert "found hunter2" in decrypted() and runs[0] in vector_runs()

    erased = runs if by == "principal" else [runs[0], runs[-1]]
    done = await erase(*(["--principal", "ann"] if by == "principal" else ["--run", runs[0], "--run", runs[-1]]))

    assert done.exit_code == 0 and files_holding("hunter2", ".governed") == []
    assert "hunter2" not in decrypted() and vector_runs().isdisjoint(erased)
    assert [entry["runs"] for entry in entries("payload.erased")] == [sorted(erased)]
    assert audit(LEDGER, keys=PUBLIC, checkpoints=[kept]).ok
    assert "found swordfish" in decrypted() and others[0] in vector_runs()
    assert {path.stem for path in Path(".governed/state/journals").iterdir()} == set(others)
    async with Runtime() as runtime:
        assert [request.run for request in await runtime.approvals()] == others[-1:]
        assert (await runtime.history("t", principal=BOB))[0].text == "swordfish"


async def test_nothing_is_erased_for_a_mistyped_run_or_state_or_a_wrong_key():
    run, *_ = await leave_traces(ANN, "hunter2")
    holders = files_holding("hunter2", ".governed")
    for options in (["--run", "0123456789abcdef"], ["--run", f"{run}.1"], ["--state", "no"], ["--key", make_key("x")]):
        assert (await erase("--run", run, *options)).exit_code in (1, 2)
    assert (files_holding("hunter2", ".governed"), entries("payload.erased")) == (holders, [])
    assert "hunter2" in decrypted()


async def test_nothing_is_erased_while_one_of_the_runs_goes_on():
    await leave_traces(ANN, "hunter2")
    holders, refusals = files_holding("hunter2", ".governed"), []

    @tool
    async def wait() -> None:
        refusals.append(await erase("--principal", "ann"))

    async with Runtime(ledger=Ledger(LEDGER, key=KEY)) as runtime:
        await runtime.run(Agent("a", model=ScriptedModel([ToolCall("wait"), "ok"]), tools=[wait]), "go", principal=ANN)
    assert refusals[0].exit_code == 1 and "still going on" in refusals[0].stderr
    assert files_holding("hunter2", ".governed") == holders


async def test_erasing_is_incomplete_until_the_state_is_found():
    await leave_traces(ANN, "hunter2")
    shutil.move(".governed/state", "elsewhere")
    assert (await erase("--principal", "ann")).exit_code == 3
    assert (await erase("--principal", "ann", "--state", "elsewhere")).exit_code == 0
    assert files_holding("hunter2", ".governed", "elsewhere") == []


async def test_a_principal_is_erased_though_their_entries_were_pruned():
    await leave_traces(ANN, "hunter2")
    fill(1, key=KEY, segment_bytes=1)
    assert prune("--discard").exit_code == 0 and entries("run.started") == []
    await erase("--principal", "ann")
    assert files_holding("hunter2", ".governed") == [] and list(Path(LEDGER, "payloads").iterdir()) == []


def test_payloads_are_off_by_default_and_open_with_their_key_alone():
    serve()
    assert not Path(LEDGER, "payloads").exists()
    serve(payload_key=make_key("payload.key"))
    payloads = [entry["payload"] for entry in map(json.loads, decrypted().splitlines()) if "payload" in entry]
    assert payloads[1]["result"] == "Be kind." and files_holding("Be kind", LEDGER) == []
    done = cli("ledger", "show", "--payload-key", make_key("other"))
    assert done.exit_code == 2 and "wrong key" in done.stderr


def prune(*options):
    return cli("ledger", "prune", LEDGER, "--before", "0s", "--key", KEY, *options)


def test_after_pruning_twice_the_ledger_and_its_archive_hold():
    for number in range(2):
        serve(key=make_key(), segment_bytes=4_000)
        shutil.copy(f"{LEDGER}/checkpoint", f"kept{number}")
        assert prune("--archive", "archive").exit_code == 0
        assert len(segments(Path(LEDGER))) == 1 and len(entries("ledger.pruned")) == 1
        assert verify(LEDGER, keys=PUBLIC).ok and verify("archive", keys=PUBLIC).ok
    whole = audit([LEDGER, "archive"], keys=PUBLIC, checkpoints=["kept0", "kept1"])
    assert whole.ok and (whole.runs, whole.approvals) == (2, 2)
    for entry in entries():
        assert proofs.prove(LEDGER, entry["seq"]).check(PUBLIC) == entry


def test_only_whole_segments_that_are_old_enough_go():
    fill(10, key=make_key(), segment_bytes=1_000)
    cut = datetime.now(UTC)
    fill(10, key=KEY, segment_bytes=1_000)
    starts = [int(segment.stem) for segment in segments(Path(LEDGER))]
    assert Ledger(LEDGER, key=KEY).prune(cut, archive=None) == range(max(each for each in starts if each <= 11))
    assert Ledger(LEDGER, key=KEY).prune(cut, archive=None) == range(0)


def test_pruning_cannot_hide_tampering():
    fill(20, key=make_key(), segment_bytes=1_000)
    before = segments(Path(LEDGER))
    assert "another key" in prune("--discard", "--key", make_key("other")).stderr
    sound = before[0].read_bytes()
    before[0].write_bytes(sound.replace(b"note 1", b"note 9"))
    assert "doesn't verify" in prune("--discard").stderr and segments(Path(LEDGER)) == before
    before[0].write_bytes(sound)
    prune("--discard")
    record = max(Path(LEDGER, "pruned").iterdir())
    forged = Note(Note.parse(record.read_text("utf-8")).text).signed(SigningKey.load("other"))
    record.write_text(str(forged), "utf-8")
    assert [finding.check for finding in verify(LEDGER, keys=PUBLIC).findings] == ["signature"]
