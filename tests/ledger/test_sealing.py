import shutil
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from governed import Agent, Ledger, Runtime, tool
from governed.errors import LedgerError
from governed.ledger import VerifierKey, sealing, verify
from governed.ledger.ledger import recorder_of
from governed.ledger.segments import segments
from tests.kit import LEDGER, cli, entries
from tests.ledger.kit import HARMLESS, KEY, PUBLIC, append, fill, lines_of, make_key, put_lines, rechain, wait_until

CHECKPOINT = Path(LEDGER, "checkpoint")


class Vault:
    """A signer whose private key the ledger never sees."""

    def __init__(self):
        self._key = Ed25519PrivateKey.generate()
        self.verifier = VerifierKey("vault", self._key.public_key().public_bytes_raw())
        self.down = False

    def sign(self, message):
        if self.down:
            raise ConnectionError("the vault is down")
        return self._key.sign(message)


def test_a_signer_signs_while_the_ledger_is_open_and_each_checkpoint_is_sent(monkeypatch):
    monkeypatch.setattr(sealing, "INTERVAL", 0.01)
    vault, sent = Vault(), []
    with Ledger(LEDGER, key=vault, on_checkpoint=sent.append) as ledger:
        append(ledger, HARMLESS, {})
        wait_until(lambda: len(sent) == 2)
        assert verify(LEDGER, keys=vault.verifier).ok
        append(ledger, HARMLESS, {})
    assert [text.split("\n")[1] for text in sent] == ["1", "2", "3"]
    for text in sent:
        Path("kept").write_text(text, "utf-8")
        assert verify(LEDGER, keys=vault.verifier, checkpoint="kept").ok


@pytest.mark.parametrize("broken", ["signer", "hook"])
async def test_no_tool_runs_while_checkpoints_cannot_be_signed_or_sent(monkeypatch, broken):
    monkeypatch.setattr(sealing, "INTERVAL", 0.01)
    signer, receiver, ran = Vault(), Vault(), []

    @tool
    async def pay() -> None:
        ran.append(1)

    ledger = Ledger(LEDGER, key=signer, on_checkpoint=lambda text: receiver.sign(text.encode()))
    vault = signer if broken == "signer" else receiver
    async with Runtime(ledger=ledger) as runtime, runtime.guard(Agent("a", tools=[pay])) as guard:
        vault.down = True
        append(ledger, HARMLESS, {})
        wait_until(lambda: recorder_of(ledger)._sealer.failure)
        with pytest.raises(LedgerError, match="the vault is down"):
            await guard.call("pay")
        vault.down = False
        wait_until(lambda: not recorder_of(ledger)._sealer.failure)
        await guard.call("pay")
    assert ran == [1]
    assert cli("ledger", "audit").exit_code == 0


def test_a_key_is_changed_by_naming_the_old_one():
    fill(2, key=make_key())
    kept = shutil.copy(CHECKPOINT, "kept")
    with pytest.raises(LedgerError, match="signed by another key"):
        fill(1, key=make_key("new"))
    assert cli("ledger", "seal", LEDGER, "--key", "new", "--other-key", PUBLIC).exit_code == 0
    fill(1, key="new")
    assert verify(LEDGER, keys="new.pub", checkpoint=kept).ok and not verify(LEDGER, keys=PUBLIC).ok
    assert [entry["key"] for entry in entries("ledger.keyed")] == [Path("new.pub").read_text().strip()]
    assert Path(LEDGER, "checkpoints", f"{3:012}").read_bytes() == Path(kept).read_bytes()


@pytest.mark.parametrize("change", ["cut short", "rewritten"])
def test_a_writer_never_signs_a_tree_that_does_not_extend_the_checkpoint(change):
    fill(5, key=make_key())
    signed, found = CHECKPOINT.read_bytes(), entries()
    if change == "cut short":
        put_lines(lines_of()[:-1])
    else:
        rechain([*found[:2], found[2] | {"text": "forged"}, *found[3:]])
        CHECKPOINT.write_bytes(signed)
    with pytest.raises(LedgerError, match="doesn't extend"):
        fill(1, key=KEY)
    assert CHECKPOINT.read_bytes() == signed


def test_signing_a_ledger_that_had_no_checkpoint_is_on_record():
    fill(2)
    fill(1, key=make_key())
    assert "The entries before seq 3 had no signature until then." in verify(LEDGER, keys=PUBLIC).unproven


@pytest.mark.parametrize(
    "cache", [b"", b"[]", b'{"size":1,"hashes":["%b"],"prev":"","segment":0,"offset":0}' % (b"0" * 64)]
)
def test_a_damaged_frontier_is_worked_out_again(cache):
    fill(5, key=make_key())
    Path(LEDGER, "frontier").write_bytes(cache)
    fill(1, key=KEY)
    assert verify(LEDGER, keys=PUBLIC).ok


def test_opening_to_append_reads_only_the_tail():
    fill(40, key=make_key(), segment_bytes=1_000)
    middle = {segment: segment.read_bytes() for segment in segments(Path(LEDGER))[1:-1]}
    for segment in middle:
        segment.write_bytes(b"a writer that read this would refuse\n")
    fill(1, key=KEY)
    for segment, sound in middle.items():
        segment.write_bytes(sound)
    assert verify(LEDGER, keys=PUBLIC).ok


def test_init_signs_from_the_start():
    cli("init")
    cli("run", "agent.yaml", "Hello")
    assert verify(LEDGER, keys=".governed/signing.key.pub").ok and entries("ledger.keyed") == []
