"""Each row of `cases` through each of `entrances`."""

from pathlib import Path

import pytest

from governed import Approval, Principal
from governed.audit import audit
from governed.errors import RefusedError
from tests.entrances.cases import ANA, CASES, Case, ran, refunding
from tests.entrances.entrances import ENTRANCES
from tests.kit import LEDGER, entries
from tests.real.cluster_servers import Postgres, Temporal, running

WAYS = [pytest.param(each, id=way, marks=[pytest.mark.real] if each.real else []) for way, each in ENTRANCES.items()]
PAIRS = [
    pytest.param(entrance, case, id=f"{way}: {name}", marks=[pytest.mark.real] if entrance.real else [])
    for way, entrance in ENTRANCES.items()
    for name, case in CASES.items()
    if case.needs not in entrance.lacks
]


@pytest.fixture(scope="module")
def postgres():
    with running(Postgres) as server:
        yield server


@pytest.fixture(scope="module")
def temporal():
    with running(Temporal) as server:
        yield server


@pytest.mark.parametrize(("entrance", "case"), PAIRS)
async def test_every_limit_holds_at_every_entrance(entrance, case, request):
    ran.clear()
    try:
        told = await entrance.enter(case, *map(request.getfixturevalue, entrance.servers))
    except RefusedError as refusal:
        told = [refusal.message]

    assert ran == [call.name for call in case.allowed]
    assert any(case.says in text for text in told), [text[-300:] for text in told]
    if case.rule:
        *before, last = entries("tool.decided")
        assert [entry["verdict"] for entry in before] == ["allow"] * len(case.allowed)
        assert (last["verdict"], last["rule"][: len(case.rule)]) == (case.verdict, case.rule)
    if any(Path(LEDGER).glob("*.jsonl")):  # a run that is refused leaves no entry
        assert audit(LEDGER).ok


@pytest.mark.parametrize("entrance", WAYS)
async def test_an_approval_has_the_same_life_at_every_entrance(entrance, request):
    """Ana confirms both calls. Two from finance approve the first, and the second of them rejects the other."""
    fay, fred = (Principal(name, {"role": "finance"}) for name in ("fay", "fred"))

    def approver(asked):
        person = [ANA, fay, fred][len(asked.approved_by)]
        return Approval(person is not fred or asked.arguments["amount"] == 1, person, "Once is enough.")

    rule = {"confirm": True, "approval": "required", "approvers": {"by": {"role": "finance"}, "count": 2}}
    case = Case([refunding(1)], [refunding(2)], policy={"tools": {"refund": rule}}, runtime={"approver": approver})
    ran.clear()
    told = await entrance.enter(case, *map(request.getfixturevalue, entrance.servers))

    assert ran == ["refund"] and any("Once is enough." in text for text in told)
    assert [entry["approver"] for entry in entries("approval.decided")] == ["ana", "fay", "fred"] * 2
    assert [entry["state"] for entry in entries("approval.moved")] == ["approved", "taken", "ran", "rejected"]
    assert audit(LEDGER).ok
