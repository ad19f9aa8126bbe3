"""Version 1 of vouchers, a witness's memory and list, a bundle, a sample and an export's cursor."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from governed.audit import audit
from governed.formats.notes import SigningKey, VerifierKey
from governed.ledger.vouching.cosigning import Cosigner
from tests.kit import cli, entries


@pytest.fixture(autouse=True)
def stored(work):
    shutil.copytree(Path(__file__).parent / "v2/witnessed", work, dirs_exist_ok=True)


@pytest.mark.parametrize(("evidence", "runs"), [("ledger", 3), ("bundle.zip", 1)])
@pytest.mark.parametrize(
    "party", [{"witness_keys": "witness.pub", "witnessed": "seen.note"}, {"tsa_roots": "root.pem"}]
)
def test_vouchers_still_hold_when_the_authoritys_certificate_has_expired(evidence, runs, party):
    found = audit(evidence, keys="ledger.pub", **party)
    assert (found.status, found.runs, len(found.ledgers[0].vouched)) == ("ok", runs, 1)


def test_a_samples_proofs_hold():
    assert cli("ledger", "check-proof", "sample.json", "--key", "ledger.pub").stdout.count("ok  this is entry") == 3


def test_a_witness_remembers():
    with closing(Cosigner(Path("memory"), SigningKey.generate("new"), [VerifierKey.load("ledger.pub")])) as witness:
        assert [each.latest.size for each in witness.seen().ledgers] == [len(entries(folder="ledger"))]


def test_an_export_goes_on_from_its_cursor():
    first, *_ = cli("ledger", "export", "ledger", "--cursor", "cursor.json").stdout.splitlines()
    assert json.loads(first)["principal"] == "u-3"
