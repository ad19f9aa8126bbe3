import asyncio
from pathlib import Path

import pytest

from governed import BuildError, Ledger, Runtime, ToolCall
from governed.review import compare
from tests.kit import cli, entries
from tests.ledger.kit import make_key
from tests.operating.kit import ANA, BOB, OTHER_ANA, outage

MARKER = "c-MARKER"
POLICY = {"tools": {"*": {"subjects": ["args.customer"]}, "refund": {"approval": "required"}}}


def look(customer=MARKER):
    return ToolCall("get_customer", {"customer": customer})


def stored(state, request):
    """Every byte of the state and the ledger, and the payloads as their key opens them."""
    data = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file()).decode(errors="replace")
    data += cli("ledger", "export", "--payload-key", "payload.key").stdout
    if state.startswith("postgres"):
        data += (dump := request.getfixturevalue("postgres").dump(state))
        data += MARKER if MARKER.encode().hex() in dump else ""
    return data


async def test_no_byte_of_a_subject_is_left_whoever_served_them(shop, state, request):
    ledger = Ledger(".governed/ledger", payload_key=make_key("payload.key"))
    async with Runtime(state=state, ledger=ledger, keep_journals=True) as runtime:

        async def turn(*steps, said="Go", **options):
            return (await runtime.run(shop.agent(*steps, policy=POLICY), said, **options)).run_id

        staff = {"principal": ANA, "thread": "t"}
        about = {
            await turn(look(), "Found.", **staff),
            await turn(f"It was {MARKER}.", said="Who was that?", **staff),
            await turn(look(), outage(), "Found.", principal=BOB, thread="t"),
            await turn(f"It was {MARKER}.", principal=BOB, thread="t"),
            await turn(ToolCall("refund", {"customer": MARKER, "amount": 5}), principal=BOB),
            await turn(ToolCall("refund", {"customer": MARKER, "amount": "much"}), "No.", principal=BOB),
            await turn("Hello.", said=f"Write to {MARKER}", principal=BOB, subjects=[MARKER]),
        }
        await turn(look("c-other"), "Found.", **staff)
        assert MARKER in await asyncio.to_thread(stored, state, request)
        assert await runtime.erase(subject=MARKER, tenant="other") == []
        assert set(await runtime.erase(subject=MARKER, tenant="acme")) == about
        assert "c-other" in str(await runtime.history("t", principal=ANA))
    assert MARKER not in stored(state, request) and cli("ledger", "audit").exit_code == 0
    assert len(entries("run.about")) == 6


async def test_the_command_erases_within_a_tenant_and_exits_3_for_a_mistyped_id(shop, state):
    async with Runtime(state=state) as runtime:
        for who in (ANA, OTHER_ANA):
            await runtime.run(shop.agent("Hello."), "Hi", thread="t", principal=who, subjects=17)

    async def erase(*words):
        done = await asyncio.to_thread(cli, "ledger", "erase", ".governed/ledger", "--state", state, *words)
        return done.exit_code

    assert [await erase("--subject", "17"), await erase("--principal", "anna", "--tenant", "acme")] == [3, 3]
    assert await erase("--subject", "17", "--tenant", "acme") == 0
    async with Runtime(state=state) as runtime:
        assert [len(await runtime.history("t", principal=who)) for who in (ANA, OTHER_ANA)] == [0, 2]


@pytest.mark.parametrize(("subject", "error"), [("customer", "such as args"), ("args.custmer", "`customer`")])
def test_a_subject_must_be_an_argument(shop, subject, error):
    with pytest.raises(BuildError, match=error):
        shop.agent(policy={"tools": {"refund": {"subjects": [subject]}}})


@pytest.mark.parametrize("policy", [{"tools": {"refund": {"subjects": ["args.customer"]}}}, {"tool_errors": "hidden"}])
def test_dropping_a_protection_widens(shop, policy):
    with_it, without = shop.agent(policy=policy).manifest(), shop.agent().manifest()
    assert compare(with_it, without).widened and not compare(without, with_it).widened


async def test_a_subject_is_found_however_its_accents_are_encoded(shop):
    async with Runtime() as runtime:
        result = await runtime.run(shop.agent("Done."), "Go", subjects="Jos\u00e9")
        assert await runtime.erase(subject="Jose\u0301") == [result.run_id]
