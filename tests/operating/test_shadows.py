from governed import Agent, Context, Runtime, ScriptedModel, ToolCall, tool
from tests.kit import cli, entries
from tests.operating.kit import REFUND, verdict

LOOKUPS = {"customer": {"tool": "get_customer", "parameters": ["customer"], "record": ["note"]}}
VIPS_ONLY = {"lookups": LOOKUPS, "tools": {"refund": {"require": ["customer(args.customer).vip"]}}}


def refund(amount, customer="c-1"):
    return ToolCall("refund", {"customer": customer, "amount": amount})


async def shadowed(shop, enforced, candidate, *calls, state=None):
    async with Runtime(shadow=[shop.agent(policy=candidate).manifest()], state=state) as runtime:
        await runtime.run(shop.agent(*calls, "Done.", policy=enforced), "Go")
    assert cli("ledger", "audit").exit_code == 0
    return [(each["enforced"], each["would"]) for each in entries("tool.shadowed")]


async def test_a_shadow_changes_nothing_and_its_differences_are_listed(shop):
    candidate = {"tools": {"refund": {"arguments": {"amount": [{"max_total": 100}, {"max": 40, "otherwise": "ask"}]}}}}
    found = await shadowed(shop, None, candidate, refund(30), refund(50), refund(30))
    assert found == [("allow", "allow"), ("allow", "ask"), ("allow", "deny")] and shop.paid == [30, 50, 30]
    shown = cli("ledger", "show", "--shadow")
    assert len(shown.stdout.splitlines()) == 2 and "refund: allow, and would be deny" in shown.stdout
    assert "Of 3 shadow decisions, 2 differ and 0 can't be told." in shown.stderr


async def test_a_halted_call_is_no_difference_of_the_policies(shop):
    async with Runtime() as runtime:
        await runtime.halt(reason="A drill.")
    assert await shadowed(shop, None, None, REFUND) == []


async def test_a_wider_shadow_allows_nothing(shop):
    assert await shadowed(shop, {"tools": {"refund": {"deny": True}}}, None, REFUND) == [("deny", "allow")]
    assert shop.paid == []


async def test_a_shadow_looks_up_what_the_model_could_and_keeps_none_of_it_in_clear(shop):
    found = await shadowed(shop, None, VIPS_ONLY, refund(1), refund(1, "c-vip"))
    assert found == [("allow", "deny"), ("allow", "allow")] and "secret of" not in str(entries())


async def test_a_shadow_makes_no_lookup_that_the_enforced_manifest_forbids(shop):
    enforced = {"tools": {"get_customer": {"approval": "required"}}}
    assert await shadowed(shop, enforced, VIPS_ONLY, REFUND) == [("allow", "unknown")] and shop.looked_up == []


async def test_a_shadow_uses_the_enforced_lookups_result(shop):
    enforced = {"lookups": LOOKUPS, "tools": {"refund": {"require": ["has(customer(args.customer).id)"]}}}
    assert await shadowed(shop, enforced, VIPS_ONLY, REFUND) == [("allow", "deny")] and shop.looked_up == ["c-1"]


async def test_a_shadow_reads_counts_and_takes_none(shop, state):
    def limited(most, **more):
        return {"limits": {"few": {"tools": ["refund"], "max_calls": most, **more}}}

    found = await shadowed(shop, limited(3), limited(2, within="1h"), *[REFUND] * 4, state=state)
    assert found == [("allow", "allow"), ("allow", "allow"), ("allow", "deny"), ("deny", "deny")]


async def test_a_limit_that_nothing_counts_towards_cannot_be_told(shop):
    candidate = {"limits": {"few": {"tools": ["refund"], "max_calls": 1}}}
    assert await shadowed(shop, None, candidate, REFUND) == [("allow", "unknown")]


async def test_a_child_is_shadowed_under_the_candidates_layers_and_another_agent_is_not(shop):
    child = shop.agent(REFUND, "Done.")

    @tool(children=[child])
    async def ask(ctx: Context) -> str:
        return (await ctx.run(child, "Go")).output

    def parent(policy):
        return Agent("parent", model=ScriptedModel([ToolCall("ask", {}), "Done."]), tools=[ask], policy=policy)

    async with Runtime(shadow=parent({"tools": {"refund": {"deny": True}}}).manifest()) as runtime:
        await runtime.run(parent(None), "Go")
        await verdict(runtime, child)
    assert [(each["tool"], each["would"]) for each in entries("tool.shadowed")] == [
        ("ask", "allow"),
        ("refund", "deny"),
    ]
