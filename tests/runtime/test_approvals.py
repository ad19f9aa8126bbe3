import os
import select
import subprocess
import sys
import time
from json import loads

import pytest

from governed import Agent, Approval, Principal, Runtime, ScriptedModel, ToolCall, WritePath, limits, tool
from governed.errors import InputError, RefusedError
from governed.formats.notes import SigningKey
from tests.kit import cli, entries, needs_links, write

ANN, MANAGER = Principal("ann", {"role": "manager"}), Principal("max", {"role": "manager"})


@pytest.fixture
def done():
    return []


@pytest.fixture
def build(done):
    @tool
    def refund(amount: int) -> str:
        done.append(amount)
        return f"refunded {amount}"

    def build(*steps, most=100, **approvals):
        def asked(request):
            done.append("asked")
            return (steps or [ToolCall("refund", {"amount": 900})])[request.step]

        script = [*[asked] * (len(steps) or 1), lambda request: request.messages[-1].text]
        rule = {"arguments": {"amount": {"max": most, "otherwise": "ask"}}}
        policy = {"tools": {"refund": rule}, "approvals": approvals}
        return Agent("a", model=ScriptedModel(script), tools=[refund], policy=policy)

    return build


@pytest.fixture
async def runtime():
    async with Runtime() as runtime:
        yield runtime


async def test_after_approval_the_stored_call_runs_once_and_nothing_else_is_repeated(build, done, runtime):
    agent = build([ToolCall("refund", {"amount": 5}), ToolCall("refund", {"amount": 900})])
    paused = await runtime.run(agent, "go", principal=ANN)
    [request] = paused.approvals
    assert (paused.status, request.arguments, done) == ("paused", {"amount": 900}, ["asked", 5])
    assert (await runtime.resume(agent, paused.run_id)).status == "paused"
    await runtime.approve(request.call, by=MANAGER)
    assert (await runtime.resume(agent, paused.run_id)).output == "refunded 900"
    assert (done, await runtime.approvals()) == (["asked", 5, 900], [])
    [entry] = entries("approval.decided")
    assert (entry["approver"], entry["authenticated_by"], entry["call"]) == ("max", "principal", request.call)
    with pytest.raises(InputError, match="holds no journal"):
        await runtime.resume(agent, paused.run_id)


async def test_two_identical_calls_and_one_approval_run_once(build, done, runtime):
    agent = build([ToolCall("refund", {"amount": 900})] * 2)
    paused = await runtime.run(agent, "go")
    await runtime.approve(paused.approvals[1].call, by="op")
    again = await runtime.resume(agent, paused.run_id)
    assert ([each.call for each in again.approvals], done) == ([paused.approvals[0].call], ["asked", 900])


async def test_a_rejection_goes_to_the_model_and_is_final(build, done, runtime):
    paused = await runtime.run(build(), "go")
    await runtime.reject(paused.approvals[0].call, by="op", reason="Too much.")
    with pytest.raises(InputError, match="answered already"):
        await runtime.approve(paused.approvals[0].call, by="op")
    assert (await runtime.resume(build(), paused.run_id)).output == "Denied: A person rejected this call. Too much."
    assert done == ["asked"]


@pytest.mark.parametrize(
    ("by", "message"),
    [(ANN, "made this request"), (Principal("joe", {"role": "clerk"}), "role manager"), ("max", "proves nothing")],
)
async def test_the_requester_the_wrong_role_and_a_bare_name_cannot_approve(by, message, build, done, runtime):
    agent = build(by={"role": "manager"})
    paused = await runtime.run(agent, "go", principal=ANN)
    with pytest.raises(InputError, match=message):
        await runtime.approve(paused.approvals[0].call, by=by)
    async with Runtime(approver=lambda request: Approval(True, by)) as other:
        assert "doesn't count" in (await other.resume(agent, paused.run_id)).output
    assert done == ["asked"]


@pytest.mark.parametrize("answered", [True, False])
async def test_an_approval_expires(answered, build, done, runtime, monkeypatch):
    agent = build(expires="1h")
    paused = await runtime.run(agent, "go")
    if answered:
        await runtime.approve(paused.approvals[0].call, by="op")
    later = time.time() + (limits.APPROVAL_SECONDS + 1 if answered else 3601)
    monkeypatch.setattr(time, "time", lambda: later)
    assert await runtime.approvals() == []
    assert "has expired" in (await runtime.resume(agent, paused.run_id)).output
    assert done == ["asked"]


async def test_a_listed_key_approves_and_another_does_not(build, done, runtime):
    listed, other = SigningKey.generate("max"), SigningKey.generate("max")
    agent = build(by={"role": "manager"}, keys=[{"key": str(listed.verifier), "attributes": {"role": "manager"}}])
    paused = await runtime.run(agent, "go")
    [request] = paused.approvals
    with pytest.raises(InputError, match="isn't listed"):
        await runtime.answer(request.call, request.signed(True, other))
    await runtime.answer(request.call, request.signed(True, listed))
    assert (await runtime.resume(agent, paused.run_id)).output == "refunded 900"
    assert [entry["authenticated_by"] for entry in entries("approval.decided")] == ["unauthenticated", "key"]


async def test_a_callback_answers_without_a_pause_and_one_that_fails_runs_nothing(build, done):
    async with Runtime(approver=lambda request: Approval(request.arguments["amount"] == 900, MANAGER)) as runtime:
        assert (await runtime.run(build(), "go")).output == "refunded 900"
    for broken in (lambda request: True, lambda request: 1 / 0):
        async with Runtime(approver=broken) as runtime:
            assert (await runtime.run(build(), "go")).status == "failed"
    assert done.count(900) == 1


async def test_a_changed_manifest_must_be_named_and_then_the_call_is_decided_again(build, done, runtime):
    paused = await runtime.run(build(), "go")
    await runtime.approve(paused.approvals[0].call, by="op")
    stricter, looser = build(most=50), build(most=1000)
    with pytest.raises(RefusedError, match="has changed"):
        await runtime.resume(looser, paused.run_id)
    assert (await runtime.resume(stricter, paused.run_id, accept=stricter.manifest().hash)).status == "paused"
    assert (await runtime.resume(looser, paused.run_id, accept=looser.manifest().hash)).output == "refunded 900"
    previous = [entry["previous_manifest"] for entry in entries("run.resumed")]
    assert previous == [build().manifest().hash, stricter.manifest().hash]


@needs_links
async def test_an_approval_does_not_cover_a_path_that_has_come_to_point_elsewhere(runtime, work):
    @tool
    def erase(path: WritePath) -> str:
        return "erased"

    policy = {"filesystem": {"write": ["**"]}, "tools": {"erase": {"approval": "required"}}}
    agent = Agent("a", model=ScriptedModel([ToolCall("erase", {"path": "a"}), "ok"]), tools=[erase], policy=policy)
    paused = await runtime.run(agent, "go")
    await runtime.approve(paused.approvals[0].call, by="op")
    os.symlink("precious", "a")
    again = await runtime.resume(agent, paused.run_id)
    assert again.approvals[0].arguments == {"path": str(work / "precious")} and entries("tool.finished") == []


async def test_under_the_guard_alone_the_same_call_goes_through_once_after_approval(build, done, runtime):
    async with runtime.guard(build()) as guard:
        first, second = [await guard.call("refund", {"amount": 900}) for _ in range(2)]
        assert first.request.call == second.request.call == first.call_id
        await runtime.approve(first.request.call, by="op")
        found = [(await guard.call("refund", {"amount": amount})).verdict for amount in (901, 900, 900)]
    assert (found, done, await runtime.approvals()) == (["ask", "allow", "ask"], [900], [])


@pytest.fixture
def project():
    write(
        {
            "agent.yaml": """
                version: 1
                name: a
                model: {provider: scripted, script: [{tool: write_file, arguments: {path: out, content: "\\e[2J"}}, ok]}
                policy: {filesystem: {write: [out]}, tools: {write_file: {approval: required}}}
                tools: [write_file]
                """
        }
    )


def test_the_commands_pause_list_approve_and_resume(project):
    assert cli("run", "agent.yaml", "go", "--ledger", "audit").exit_code == 3
    listed = cli("approvals", "list").stdout
    assert 'content = "\\u001b[2J"' in listed and "\x1b" not in listed
    [request] = loads(cli("approvals", "list", "--json").stdout)
    assert cli("approvals", "approve", "nope", "--by", "op").exit_code == 2
    assert cli("approvals", "approve", request["call"], "--by", "op").exit_code == 0
    resumed = cli("resume", "agent.yaml", request["run"])
    assert (resumed.exit_code, resumed.stdout, os.path.exists("out")) == (0, "ok\n", True)
    assert entries("approval.decided", "audit")[0]["authenticated_by"] == "unauthenticated"


@pytest.mark.parametrize(("typed", "code", "written"), [("y", 0, True), ("n", 0, False), ("", 3, False)])
def test_a_terminal_shows_the_exact_call_and_asks(typed, code, written, project, work):
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "governed_cli", "run", "agent.yaml", "go"]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        shown = b""
        while b"Approve?" not in shown and select.select([ours], [], [], 60)[0]:
            shown += os.read(ours, 4096)
        os.write(ours, f"{typed}\n".encode())
        assert (process.wait(60), os.path.exists("out")) == (code, written)
    assert f'path = "{work}/out"'.encode() in shown


async def test_a_signature_does_not_carry_over_to_another_call(build, done, runtime):
    key = SigningKey.generate("max")
    agent = build(keys=[str(key.verifier)])
    [one], [other] = [(await runtime.run(agent, "go")).approvals for _ in range(2)]
    with pytest.raises(InputError, match="for another call"):
        await runtime.answer(other.call, one.signed(True, key))


async def test_an_answer_that_does_not_count_is_recorded_and_the_call_ends_as_not_run(build, done):
    async with Runtime(approver=lambda request: Approval(True, "op")) as runtime:
        await runtime.run(build(by={"role": "manager"}), "go")
    assert [entry["decision"] for entry in entries("approval.decided")] == ["invalid"]
    assert ([entry["status"] for entry in entries("tool.finished")], done) == (["not_run"], ["asked"])


def test_only_true_approves():
    with pytest.raises(InputError, match="True or False"):
        Approval("no", "op")
