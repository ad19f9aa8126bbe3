"""Another business's written rules, on invented data. Each row is calls in order, and what the last one is told."""

from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from pydantic import BaseModel

from governed import Agent, Policy, Principal, tool
from governed.audit import audit
from governed.review import compare
from tests.business.store_front import guarded
from tests.kit import LEDGER, write

POLICY = Path(__file__).with_name("airline.yaml")
METHODS = {"v": "card", "m": "card", "g1": "gift", "g2": "gift", "c": "certificate"}


class Leg(BaseModel):
    number: str
    date: str


def legs(status):
    """A flight's date stands for its status."""
    return [{"number": "SFO-JFK", "date": status}]


def booking(status="available", hours_old=48, **more):
    created = datetime.now(timezone(timedelta(hours=-5))) - timedelta(hours=hours_old)
    found = {"user": "ana", "origin": "SFO", "to": "JFK", "cabin": "economy", "bags": 1, "passengers": 2}
    return found | {"insured": False, "legs": legs(status), "created": f"{created:%Y-%m-%dT%H:%M:%S}", **more}


@tool(idempotent=True)
def get_record(key: str) -> dict:
    return {
        "ana": {"tier": "regular", "methods": METHODS},
        "plain": booking(),
        "bob's": booking(user="bob"),
        "fresh": booking(hours_old=23),
        "basic": booking(cabin="basic"),
        "flown": booking("landed", cabin="business"),
        "dropped": booking("cancelled"),
        "insured": booking(insured=True),
        "insured, dropped": booking("cancelled", insured=True),
        "late": booking("delayed", cabin="business"),
    }[key]


@tool(idempotent=True)
def get_flight(number: str, date: str) -> dict:
    return {"status": date, "origin": number[:3], "to": number[4:]}


@tool
def book(legs: list[Leg], cabin: str, passengers: int, payments: list[str], bags: int, paid_bags: int) -> None: ...
@tool
def change_booking(id: str, legs: list[Leg], cabin: str, bags: int) -> None: ...
@tool
def cancel_booking(id: str, reason: str = "plans") -> None: ...
@tool
def compensate_booking(id: str, amount: int) -> None: ...


def airline(policy=POLICY):
    tools = [book, change_booking, cancel_booking, compensate_booking]
    return Agent("airline", tools=tools, lookups=[get_record, get_flight], policy=Policy.load(policy))


def booking_of(**changed):
    usual = {"legs": legs("available"), "cabin": "economy", "passengers": 2, "payments": ["v", "g1", "g2", "c"]}
    return "book", usual | {"bags": 2, "paid_bags": 0} | changed


def change(id, **changed):
    return "change_booking", {"id": id, "legs": legs("available"), "cabin": "economy", "bags": 1} | changed


def cancel(id, **more):
    return "cancel_booking", {"id": id, **more}


def compensate(id, amount):
    return "compensate_booking", {"id": id, "amount": amount}


ROWS = [
    ([booking_of(), booking_of(bags=3, paid_bags=1), booking_of(bags=3)], "bag allowance"),
    ([booking_of(passengers=5), booking_of(passengers=6)], "five passengers"),
    ([booking_of(legs=legs("available") + legs("delayed"))], "not available"),
    ([booking_of(payments=["v", "stolen"])], "not in the profile"),
    ([booking_of(payments=["v", "m"])], "too many of one kind"),
    ([change("plain", bags=2), change("bob's")], "someone else's"),
    ([change("basic"), change("basic", legs=legs("on time"))], "basic economy"),
    ([change("flown")], "already flown"),
    ([change("plain", legs=[{"number": "SFO-BOS", "date": "available"}])], "same origin and destination"),
    ([change("plain", bags=0)], "no fewer bags"),
    ([cancel("fresh"), cancel("dropped"), cancel("insured", reason="health"), cancel("insured")], "not refundable"),
    ([cancel("flown")], "already flown"),
    ([compensate("dropped", 200)], "not eligible"),
    ([compensate("insured, dropped", 201)], "not due"),
    ([compensate("late", 100)], "not due"),
    ([cancel("late"), compensate("late", 100), compensate("late", 100)], "once"),
]


@pytest.mark.parametrize(("calls", "says"), ROWS)
async def test_each_rightful_call_runs_and_the_breach_is_denied_by_its_rule(calls, says):
    async with guarded(airline(), Principal("ana")) as guard:
        *rightful, breach = [await guard.call(*call) for call in calls]
    assert [each.reason for each in rightful if not each.ok] == []
    assert (breach.verdict, breach.reason, audit(LEDGER).findings) == ("deny", says, [])


@pytest.mark.parametrize(("hours", "widens"), [("12h", False), ("48h", True)])
def test_the_gate_compares_them_by_meaning(hours, widens):
    write({"changed.yaml": POLICY.read_text().replace("24h", hours)})
    assert compare(airline().manifest(), airline("changed.yaml").manifest()).widened == widens
