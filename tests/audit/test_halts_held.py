"""A call that was allowed more than a second after a matching halt is found, in whichever ledger each stands."""

import pytest

from governed import Ledger, Principal, ToolCall
from governed.audit import audit
from governed.ledger.ledger import recorder_of
from governed.ledger.records import HaltLifted, HaltSet
from tests.audit.kit import serve, support
from tests.audit.month import clock
from tests.kit import LEDGER, cli, entries
from tests.ledger.kit import KEY, make_key, rechain

AGENT = support([ToolCall("refund", {"customer": "c-9", "amount": 20})])


def operator_records(*timed):
    """In a ledger of its own, and in no state: as if the host had ignored it."""
    with clock() as set_time, Ledger("operator", key=make_key()) as ledger:
        for time, record in timed:
            set_time(time)
            recorder_of(ledger).write(record)


def halt(**matches):
    return HaltSet(halt="h1", matches=matches, by="ops", reason="Incident 7")


def checks():
    return [each.check for each in audit([LEDGER, "operator"]).findings]


@pytest.fixture(autouse=True)
def a_refund_at_noon(work):
    serve(AGENT, principal=Principal("u-17", tenant="acme"))
    rechain([entry | {"time": "2026-03-01T12:00:00.000000Z"} for entry in entries()])


@pytest.mark.parametrize(
    ("name", "matching", "other"),
    [
        ("tool", "ref*", "read_file"),
        ("agent", "support", "sales"),
        ("principal", "u-17", "u-1"),
        ("tenant", "acme", "zeta"),
        ("manifest", AGENT.manifest().hash[:15], "sha256:00000000"),
    ],
)
def test_only_a_halt_that_matches_binds(name, matching, other):
    operator_records(("2026-03-01T11:00", halt(**{name: other})))
    assert checks() == []
    operator_records(("2026-03-01T11:30", HaltSet(halt="h2", matches={name: matching}, by="ops", reason="x")))
    assert checks() == ["halt"]


@pytest.mark.parametrize(
    ("set_at", "lifted_at", "found"),
    [("11:59:50", None, ["halt"]), ("11:59:59.1", None, []), ("11:00", "11:30", []), ("11:00", "12:30", ["halt"])],
)
def test_a_halt_binds_from_a_second_on_until_it_is_lifted(set_at, lifted_at, found):
    lifting = [(f"2026-03-01T{lifted_at}", HaltLifted(halt="h1", by="ops"))] if lifted_at else []
    operator_records((f"2026-03-01T{set_at}", halt()), *lifting)
    assert checks() == found


def test_a_bundle_brings_a_halt_from_before_its_period():
    others = [(f"2026-02-{day}T11:00", HaltLifted(halt="other", by="ops")) for day in (10, 11, 12)]
    operator_records(("2026-02-01T11:00", halt()), *others)
    cli("ledger", "seal", LEDGER, "--key", KEY)
    done = cli("ledger", "bundle", LEDGER, "operator", "--since", "2026-03-01", "-o", "march.zip")
    assert done.exit_code == 1 and "ops had halted it at 2026-02-01 11:00" in done.stdout
