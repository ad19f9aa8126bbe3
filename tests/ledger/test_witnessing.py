"""Our witness by the cases of https://c2sp.org/tlog-witness, and our ledger as its client."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from pathlib import Path

import httpx
import pytest

from governed import Agent, Ledger, Runtime, ScriptedModel, ToolCall, tool
from governed.errors import InputError, LedgerError
from governed.formats.notes import Note, SigningKey
from governed.ledger import merkle
from governed.ledger.checkpoints import Checkpoint
from governed.ledger.vouching import couriers
from governed.ledger.vouching.cosignatures import WitnessKey
from governed.ledger.vouching.cosigning import origin_hash
from governed.ledger.vouching.vouchers import voucher_files
from tests.kit import LEDGER, cli, entries, web_server, write
from tests.ledger.kit import KEY, PUBLIC, fill, make_key
from tests.ledger.vouchers import WITNESS_KEY, authority, cosigner, openssl, served_witness, witness

ran = []


@tool
async def ping() -> str:
    ran.append(True)
    return "pong"


def ping_once(runtime):
    ran.clear()
    return runtime.run_sync(Agent("a", model=ScriptedModel([ToolCall("ping"), "Done."]), tools=[ping]), "Go")


def tree(low, high, history="a"):
    found = merkle.Frontier()
    found.extend(merkle.subtrees([sha256(f"{history}{n}".encode()).digest() for n in range(low, high)], 0))
    return found


def request(old, size, history="a", key=KEY, origin="log", proof=None):
    if proof is None:
        path = merkle.prove_consistency(old, size) if 0 < old < size else []
        proof = [tree(*span, history).root() for span in path]
    note = Checkpoint.sign(origin, tree(0, size, history), SigningKey.load(make_key(key))).note
    return "\n".join([f"old {old}", *(b64encode(each).decode() for each in proof), "", str(note)]).encode()


def with_a_forged_signature(body):
    return body.replace(b"\nlog\n9\n", b"\nlog\n10\n")


def empty_with_another_root():
    note = Note(f"new\n0\n{b64encode(bytes(32)).decode()}\n").signed(SigningKey.load(KEY))
    return f"old 0\n\n{note}".encode()


def witnessed_size(folder=LEDGER):
    checkpoint = Checkpoint.load(voucher_files(Path(folder))[-1])
    assert WitnessKey.load(WITNESS_KEY).cosigned_at(checkpoint.note) == pytest.approx(time.time(), abs=60)
    return checkpoint.size


SPECIFIED = {
    "an extension": (lambda: request(5, 9), 200),
    "the same again": (lambda: request(5, 5), 200),
    "an empty tree": (lambda: request(0, 0, origin="new"), 200),
    "an unknown origin and key": (lambda: request(0, 3, key="stranger", origin="new"), 404),
    "an unknown key": (lambda: request(5, 9, key="stranger"), 403),
    "a signature that fails": (lambda: with_a_forged_signature(request(5, 9)), 403),
    "an old size over the new": (lambda: request(5, 4), 400),
    "a leading zero": (lambda: request(5, 9).replace(b"old 5", b"old 05"), 400),
    "64 lines of proof": (lambda: request(5, 9, proof=[bytes(32)] * 64), 400),
    "no blank line": (lambda: request(5, 5).replace(b"\n\n", b"\n", 1), 400),
    "bytes that are no text": (lambda: b"old 5\n\n\xff\n", 400),
    "another old size": (lambda: request(0, 9), 409),
    "a rollback": (lambda: request(3, 4), 409),
    "an empty tree with a root": (empty_with_another_root, 422),
    "a proof from nothing": (lambda: request(0, 3, origin="new", proof=[bytes(32)]), 422),
    "a fork": (lambda: request(5, 9, "b"), 422),
    "a fork of the same size": (lambda: request(5, 5, "b"), 422),
}


@pytest.mark.parametrize(("body", "status"), SPECIFIED.values(), ids=SPECIFIED)
def test_the_witness_answers_as_specified(body, status):
    with cosigner() as ours:
        ours.add_checkpoint(request(0, 5))
        before = ours.latest(origin_hash("log"))
        answer = ours.add_checkpoint(body())
        assert answer.status == status
        assert status == 200 or ours.latest(origin_hash("log")) == before
        assert status != 409 or (answer.text, answer.content_type) == ("5\n", "text/x.tlog.size")


def test_two_witnesses_on_one_memory_cosign_one_of_many_histories():
    with cosigner() as one, cosigner() as other, ThreadPoolExecutor(8) as pool:
        bodies = [request(0, 5, history) for history in "abcdefgh"]
        answers = pool.map(lambda ours, body: ours.add_checkpoint(body).status, [one, other] * 4, bodies)
        assert sorted(answers) == [200] + [409] * 7


def test_a_killed_witness_remembers_what_it_cosigned():
    with served_witness() as served:
        assert httpx.post(f"{served.url}/add-checkpoint", content=request(0, 5)).status_code == 200
        fill(3, key=KEY, witnesses=[served.url])
    with served_witness() as served:
        assert httpx.post(f"{served.url}/add-checkpoint", content=request(5, 9, "b")).status_code == 422
        assert httpx.get(f"{served.url}/{origin_hash('log')}/checkpoint").text.startswith("log\n5\n")
        assert httpx.post(f"{served.url}/add-checkpoint", content=bytes(2 << 20)).status_code == 413
        listed = cli("witness", "list", served.url).stdout
    assert "log  5 entries" in listed and "1 refused" in listed and f"{entries()[0]['origin']}  4 entries" in listed


def test_a_ledger_is_witnessed_through_restarts_segments_and_a_change_of_key():
    with witness(KEY, "new.key") as server:
        for count in (1, 40, 7):
            fill(count, key=KEY, witnesses=[server.url], segment_bytes=2_000)
            assert witnessed_size() == len(entries())
        fill(5, key=KEY)
        cli("ledger", "seal", LEDGER, "--key", "new.key", "--other-key", PUBLIC, "--witness", server.url)
    assert witnessed_size() == len(entries()) and entries()[-1]["type"] == "ledger.keyed"


def test_a_fork_gets_no_cosignature(caplog):
    with witness() as server:
        fill(3, key=KEY, witnesses=[server.url])
        shutil.copytree(LEDGER, "fork")
        fill(3, key=KEY, witnesses=[server.url])
        fill(9, "fork", key=KEY, witnesses=[server.url])
    assert witnessed_size("fork") == 4 and "has seen another history" in caplog.text


def test_a_call_runs_while_a_witness_keeps_silent(monkeypatch, caplog):
    monkeypatch.setattr(couriers, "CLOSING_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with Runtime(ledger=Ledger(LEDGER, key=make_key(), witnesses=[url])) as runtime:
            assert ping_once(runtime).status == "completed" and ran
            assert caplog.text == ""  # so the request is still under way
    assert "didn't answer before the ledger closed" in caplog.text


def test_past_max_unwitnessed_no_tool_starts_even_after_a_restart():
    def outcome():
        with Runtime(ledger=Ledger(LEDGER, key=KEY, witnesses=[server.url], max_unwitnessed="1s")) as runtime:
            return ping_once(runtime)

    with witness() as server:
        server.is_down = True
        assert outcome().status == "completed"
        time.sleep(1.1)
        refused = outcome()
        assert isinstance(refused.error, LedgerError) and "max_unwitnessed" in refused.reason and not ran
        server.is_down = False
        assert outcome().status == "completed" and ran


@pytest.mark.parametrize("reply", ["", "OK\n", "\n— a AAAAAAAAAAAA\n", b"\xff"])
def test_a_reply_that_is_no_cosignature_is_not_kept(reply, caplog):
    with web_server(lambda _: (200, {}, reply)) as server:
        fill(1, key=make_key(), witnesses=[server.url], timestamps=server.url)
    assert voucher_files(Path(LEDGER)) == []
    assert "gave no cosignature" in caplog.text and "isn't a timestamp" in caplog.text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"witnesses": ["witness:7380"], "key": KEY}, "URL isn't one"),
        ({"witnesses": ["http://127.0.0.1:1"]}, "needs a key"),
        ({"max_unwitnessed": "1m", "key": KEY}, "needs a witness"),
        ({"witnesses": ["http://127.0.0.1:1"], "max_unwitnessed": "soon", "key": KEY}, "must be a duration"),
    ],
)
def test_settings_that_cannot_work_are_refused(options, cause):
    make_key()
    with pytest.raises(InputError, match=cause):
        Ledger(LEDGER, **options)


@pytest.mark.parametrize(
    "command",
    [
        *("run", "resume", "serve", "worker", "mcp gateway", "mcp serve", "a2a serve", "approvals approve"),
        *("limits release", "ledger seal", "ledger prune", "ledger erase"),
    ],
)
def test_each_command_that_writes_a_ledger_takes_the_options(command):
    usage = cli(*command.split(), "--help").stdout
    assert all(option in usage for option in ("--witness", "--timestamps", "--max-unwitnessed"))


def test_openssl_accepts_the_timestamp_that_is_kept():
    with authority() as server:
        fill(3, key=make_key(), timestamps=server.url)
    note = voucher_files(Path(LEDGER))[-1]
    assert Checkpoint.load(note).size == len(entries())
    assert b"OK" in openssl(f"ts -verify -data {note} -in {note.with_suffix('.tsr')} -CAfile tsa/root.pem")


def test_a_server_has_its_last_entry_witnessed_as_it_stops():
    write({"agent.yaml": json.dumps({"version": 1, "name": "a", "model": {"provider": "scripted", "script": ["Hi."]}})})
    command = [sys.executable, "-m", "governed_cli", "serve", "agent.yaml", "--port", "0", "--key", make_key()]
    with witness() as server:
        environment = os.environ | {"GOVERNED_WITNESS": server.url}
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as served:
            try:
                token = next(line.split()[-1] for line in served.stderr if line.startswith("Token of"))
                url = next(found[0] for line in served.stderr if (found := re.search(r"http://[\d.:]+", line)))
                headers = {"Authorization": f"Bearer {token}"}
                assert httpx.post(f"{url}/runs", json={"input": "Hi"}, headers=headers, timeout=60).is_success
            finally:
                served.terminate()
                served.wait()
    assert witnessed_size() == len(entries()) > 2
