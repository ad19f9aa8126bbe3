import json
from pathlib import Path

import pytest

from governed.ledger import VerifierKey, proofs
from tests.kit import LEDGER, cli, not_on_windows
from tests.ledger.kit import KEY, PUBLIC, append_without_the_key, fill, make_key


@not_on_windows("it is too slow under Wine")
def test_every_entry_of_a_ledger_is_proven_at_every_size_up_to_100():
    make_key()
    key = VerifierKey.load(PUBLIC)
    for size in range(2, 101):
        fill(1, key=KEY, segment_bytes=6_000)
        assert [proofs.prove(LEDGER, seq).check(key)["seq"] for seq in range(size)] == [*range(size)]


@pytest.fixture
def proof():
    fill(20, key=make_key(), segment_bytes=1_000)
    assert cli("ledger", "prove", LEDGER, 8, "-o", "proof.json").exit_code == 0
    return Path("proof.json")


def test_a_proof_shows_one_entry_and_no_other_and_needs_no_ledger(proof):
    Path(LEDGER).rename("gone")
    done = cli("ledger", "check-proof", proof, "--key", PUBLIC)
    assert done.exit_code == 0 and "entry 8 among the 21" in done.stdout and "note 7" in done.stdout
    assert proof.read_text().count("note ") == 1 and proof.stat().st_size < 1_000


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data | {"entry": data["entry"].replace("note 7", "note 8")},
        lambda data: data | {"path": data["path"][::-1]},
        lambda data: data | {"path": data["path"][1:]},
        lambda data: data | {"checkpoint": data["checkpoint"].replace("\n21\n", "\n22\n")},
    ],
)
def test_a_changed_proof_fails(proof, change):
    proof.write_text(json.dumps(change(json.loads(proof.read_text()))))
    done = cli("ledger", "check-proof", proof, "--key", PUBLIC)
    assert done.exit_code == 1 and "doesn't hold" in done.stderr


def test_a_proof_fails_under_another_key(proof):
    done = cli("ledger", "check-proof", proof, "--key", make_key("other") + ".pub")
    assert done.exit_code == 1 and "no given key" in done.stderr


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"version": 1, "entry": 1, "path": 2, "checkpoint": 3}'])
def test_a_file_that_is_no_proof_says_so(proof, text):
    proof.write_text(text)
    done = cli("ledger", "check-proof", proof, "--key", PUBLIC)
    assert done.exit_code == 2 and "proof.json" in done.stderr


def test_only_a_signed_entry_can_be_proven(proof):
    append_without_the_key(1)
    assert "has no signed entry 21" in cli("ledger", "prove", LEDGER, 21).stderr
    fill(1, "unsigned")
    assert "no checkpoint" in cli("ledger", "prove", "unsigned", 0).stderr
