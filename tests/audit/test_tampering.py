"""The table in docs/auditing.md, read from that page. Each function is one row's tampering."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from governed.ledger.segments import manifest_path
from tests.audit.kit import POLICY, first, first_check, review, serve, support, table_rows
from tests.kit import LEDGER, ROOT, cli, entries
from tests.ledger.kit import KEY, PUBLIC, append_without_the_key, lines_of, make_key, put_lines, rechain

CHECKPOINT = Path(LEDGER, "checkpoint")
WIDER = support(filesystem=POLICY["filesystem"] | {"write": ["drafts/**", "site/**"]})


def edit_an_entry():
    put_lines([line.replace(b'"number":900', b'"number":100') for line in lines_of()])


def delete_an_entry():
    put_lines(lines_of()[:5] + lines_of()[6:])


def reorder_entries():
    lines = lines_of()
    lines[5], lines[6] = lines[6], lines[5]
    put_lines(lines)


def cut_short():
    put_lines(lines_of()[: first(entries(), type="run.finished")["seq"] + 1])


def cut_short_and_remove_the_checkpoint():
    cut_short()
    CHECKPOINT.unlink()


def cut_short_and_put_back_an_older_checkpoint():
    cut_short()
    shutil.copy("older", CHECKPOINT)


def change_a_time_and_chain_again():
    found = entries()
    first(found, type="approval.decided")["time"] = "2020-01-01T00:00:00.000000Z"
    rechain(found)


def forge_a_verdict_and_chain_again():
    found = entries()
    first(found, verdict="deny").update(verdict="allow")
    rechain(found)


def sign_with(key):
    assert cli("ledger", "seal", LEDGER, "--key", key).exit_code == 0


def chain_again_and_sign_with_another_key():
    change_a_time_and_chain_again()
    sign_with(make_key("other"))


def chain_again_and_sign_with_the_same_key():
    change_a_time_and_chain_again()
    rechain([{name: value for name, value in entry.items() if name != "mac"} for entry in entries()])
    sign_with(KEY)


def swap_a_manifests_file():
    manifest_path(Path(LEDGER), support().manifest().hash).write_text(WIDER.manifest().to_json())


def swap_in_a_wider_manifest_and_chain_again():
    wider = WIDER.manifest()
    manifest_path(Path(LEDGER), wider.hash).write_text(wider.to_json())
    rechain([entry | {"manifest": wider.hash} if "manifest" in entry else entry for entry in entries()])


def start_again_with_the_same_key():
    shutil.rmtree(LEDGER)
    for _ in range(3):
        serve(key=KEY)


def first_checks():
    """What each column's command finds first."""
    verify = ["verify", "--key", PUBLIC, "--checkpoint", "kept"]
    for arguments in (verify[:1], verify[:3], verify, ["audit", "--trust", "trust.yaml"]):
        yield first_check(*arguments)


def standalone_verifier():
    command = [sys.executable, ROOT / "docs/verify_ledger.py", LEDGER, PUBLIC, "kept"]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(autouse=True)
def two_signed_runs(work):
    review(support())
    for name in ("older", "kept"):
        serve(key=make_key())
        shutil.copy(CHECKPOINT, name)


@pytest.mark.parametrize(("tampering", "caught"), table_rows("Tampering").items(), ids=list(table_rows("Tampering")))
def test_each_row_of_the_table(tampering, caught):
    assert set(first_checks()) == {"missed"}
    globals()[tampering]()
    assert list(first_checks()) == caught
    assert standalone_verifier().stderr.startswith("failed: ")


def test_the_standalone_verifier_is_short_and_passes_what_is_sound():
    source = (ROOT / "docs/verify_ledger.py").read_text("utf-8")
    assert len(source.splitlines()) < 250 and "import governed" not in source and "from governed" not in source
    serve(support(labels={"private": {"paths": ["clientèle/**", "😀/**"]}}), key=KEY, segment_bytes=3_000)
    origin = entries()[0]["origin"]
    assert standalone_verifier().stdout == f"{origin!a}: {len(entries())} entries, of which 0 aren't signed\nok\n"
    cli("ledger", "prune", LEDGER, "--before", "0s", "--discard", "--key", KEY)
    shutil.copy(CHECKPOINT, "kept")
    assert entries()[0]["seq"] > 0 and standalone_verifier().returncode == 0
    append_without_the_key(1)
    assert standalone_verifier().returncode == 3
