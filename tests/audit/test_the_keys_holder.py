"""The second table of docs/auditing.md: the operator has the real key, and may go on asking for vouchers."""

import json
import shutil
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from governed.formats.notes import Note
from governed.ledger.vouching.vouchers import voucher_files
from tests.audit.kit import first_check, table_rows
from tests.audit.month import clock
from tests.kit import LEDGER, cli, entries
from tests.ledger.kit import KEY, PUBLIC, fill, make_key, rechain
from tests.ledger.vouchers import WITNESS_KEY, authority, witness

TABLE = table_rows("The key's holder")
WITNESS, AUTHORITY = ["--witness-key", WITNESS_KEY], ["--tsa-root", "tsa/root.pem"]


class Operator:
    def __init__(self, servers):
        self.witness, self.authority = (servers.enter_context(each) for each in (witness(), authority()))

    def works(self, count=3, folder=LEDGER):
        fill(count, folder, key=KEY, witnesses=[self.witness.url], timestamps=self.authority.url)

    def writes_anew(self, found):
        rechain([{name: value for name, value in entry.items() if name != "mac"} for entry in found])
        shutil.rmtree(Path(LEDGER, "checkpoints"), ignore_errors=True)
        assert cli("ledger", "seal", LEDGER, "--key", KEY).exit_code == 0

    def adds_an_entry_of(self, ago):
        """The witness is in this process, and mustn't share the false clock."""
        with clock() as set_time:
            set_time(f"{datetime.now(UTC) - ago:%Y-%m-%dT%H:%M:%S}")
            fill(1, key=KEY)

    def drops_the_vouchers(self):
        shutil.rmtree(Path(LEDGER, "vouchers"))

    def rewrites_an_entry(self):
        self.writes_anew([entry | {"text": "forged"} if entry["seq"] == 2 else entry for entry in entries()])

    def rewrites_and_drops_the_vouchers(self):
        self.rewrites_an_entry()
        self.drops_the_vouchers()

    def rewrites_last_weeks_entries_and_asks_for_new_vouchers(self):
        last_week = f"{datetime.now(UTC) - timedelta(days=7):%Y-%m-%dT%H:%M:%S.%fZ}"
        self.writes_anew([entry | {"time": last_week} for entry in entries()])
        self.drops_the_vouchers()
        self.works()

    def forks_and_shows_the_fork(self):
        self.rolls_back_to_an_older_copy()
        self.works(9)

    def forks_and_hides_the_fork(self):
        self.works(9, "older")

    def rolls_back_to_an_older_copy(self):
        shutil.rmtree(LEDGER)
        shutil.copytree("older", LEDGER)

    def backdates_an_entry(self):
        self.adds_an_entry_of(timedelta(days=2))
        fill(1, key=KEY, witnesses=[self.witness.url], timestamps=self.authority.url)

    def backdates_and_drops_the_vouchers_from_before(self):
        self.drops_the_vouchers()
        self.backdates_an_entry()

    def postdates_an_entry(self):
        self.adds_an_entry_of(timedelta(days=-2))
        self.works()

    def withholds_a_host(self):
        self.works(3, "elsewhere")

    def is_checked(self):
        assert cli("witness", "list", self.witness.url, "-o", "seen").exit_code == 0
        columns = ([], AUTHORITY, WITNESS, [*WITNESS, "--witnessed", "seen"])
        return [first_check("verify", "--key", PUBLIC, *column) for column in columns]


@pytest.fixture
def operator(work, monkeypatch):
    """Each voucher is kept, as if ten minutes lay between them."""
    monkeypatch.setattr("governed.ledger.vouching.vouchers._SLOT_SECONDS", 1e-6)
    make_key()
    with ExitStack() as servers:
        operator = Operator(servers)
        operator.works()
        shutil.copytree(LEDGER, "older")
        operator.works()
        yield operator


@pytest.mark.parametrize(("misdeed", "caught"), TABLE.items(), ids=list(TABLE))
def test_each_row_of_the_table(operator, misdeed, caught):
    assert set(operator.is_checked()) == {"missed"}
    getattr(operator, misdeed)()
    assert operator.is_checked() == caught


def test_verify_says_who_vouches_up_to_which_entry_and_by_when(operator):
    fill(2, key=KEY)
    done = cli("ledger", "verify", "--key", PUBLIC, *WITNESS, *AUTHORITY)
    assert done.exit_code == 3 and "nobody but the operator vouches for the entries from seq 7 to 8" in done.stdout
    for party in ('witness "witness"', 'authority "CN=tsa"'):
        assert f"The {party} vouches for the entries up to seq 6, by 20" in done.stdout


def test_the_vouchers_of_strangers_count_for_nothing(operator):
    with authority("other"):
        strangers = ["--witness-key", make_key("stranger") + ".pub", "--tsa-root", "other/root.pem"]
    assert first_check("verify", *strangers) == "unvouched (3)"


def test_a_voucher_that_was_altered_is_a_finding(operator):
    *_, stamped = (each for each in voucher_files(Path(LEDGER)) if "authority" in each.parent.name)
    shutil.copy(sorted(stamped.parent.glob("*.tsr"))[0], stamped.with_suffix(".tsr"))
    cosigned = voucher_files(Path(LEDGER))[-1]
    note = Note.parse(cosigned.read_text("utf-8"))
    name, line = note.signatures[-1]
    cosigned.write_text(str(Note(note.text, ((name, line[:4] + (1).to_bytes(8) + line[12:]),))), "utf-8")
    assert first_check("verify", *AUTHORITY) == first_check("verify", *WITNESS) == "voucher"


def test_doctor_tries_each_party_and_leaves_no_trace(operator):
    def tried(key):
        options = ["--witness", operator.witness.url, "--timestamps", operator.authority.url, "--json"]
        done = cli("doctor", "--key", key, "--ledger", "not-yet", *options)
        return {each["name"]: each["holds"] for each in json.loads(done.stdout)["checks"][-2:]}, done.exit_code

    assert tried(KEY)[0] == {"witness": True, "timestamps": True}
    assert tried(make_key("unenrolled")) == ({"witness": False, "timestamps": True}, 1)
    assert set(operator.is_checked()) == {"missed"} and not Path("not-yet").exists()
