"""The gate on conditions, lookups, locks, limits, and grants that name the principal."""

import json
import subprocess
import sys
from collections import Counter
from decimal import Decimal

import pytest

from governed import Agent, ReadPath, limits, tool
from governed.review import compare
from governed.review.rules import business_gains
from governed.review.solver import semantics
from tests.kit import ROOT, cli, write
from tests.review.business_pairs import KINDS, check
from tests.review.kit import commit, files, git, replace_in, save, widenings


@tool
def refund(order_id: str, amount: Decimal, count: int, items: list[str], note: str = "") -> str:
    """Refund."""


@tool
def attach(path: ReadPath, amount: int) -> str:
    """Attach a file."""


@tool(idempotent=True)
def get_order(order_id: str) -> dict:
    """Find an order."""


@tool(idempotent=True)
def get_file(path: ReadPath) -> str:
    """Read a file."""


ORDER = {"order": {"tool": "get_order", "parameters": ["order_id"]}}
OWN, PENDING = "o.customer == principal.customer_id", 'o.status == "pending"'
DAILY = {"tools": ["refund"], "per": ["principal.id"], "within": "24h", "sum": "args.amount", "max": 5000}


def shop(*require, lookups=ORDER, limits=None, **rule):
    rule |= {"require": list(require), "let": {"o": "order(args.order_id)"} if "order" in lookups else {}}
    policy = {"lookups": lookups, "tools": {"refund": rule}, "limits": limits or {}}
    return Agent("shop", tools=[refund], lookups=[get_order, get_file], policy=policy)


def asking(that, **more):
    return {"that": that, "otherwise": "ask", **more}


def daily(**changed):
    return shop(limits={"daily": {key: value for key, value in (DAILY | changed).items() if value}})


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (f"{OWN} && {PENDING}", f"{PENDING} && {OWN}"),
        (f"{OWN} || {PENDING}", f"{PENDING} || {OWN}"),
        (f"{OWN} || {PENDING}", f'!(o.status != "pending" && !({OWN}))'),
        ("args.amount <= 100", "args.amount < 99.99"),
        ("args.count <= 4", "args.count < 5"),
        ("args.amount <= 0.3", "args.amount <= 0.1 + 0.2"),
        ("args.amount <= o.total", "args.amount + 1 <= o.total"),
        ('o.status in ["a", "b"]', 'o.status == "b"'),
        ('args.order_id.startsWith("A")', 'args.order_id.startsWith("A-")'),
        ("size(args.order_id) > 0", 'args.order_id == "A-1"'),
        ("o.lines.all(l, l.price <= 100)", "o.lines.all(x, x.price <= 50 && x.kept)"),
        ("o.lines.exists(l, l.kept)", "size(o.lines) > 0 && o.lines.all(l, l.kept)"),
        ("o.lines.all(l, l.parts.all(p, p < 9))", "o.lines.all(l, l.parts.all(p, p < 5))"),
        ("args.items.all(i, order(i).n < 9)", "args.items.all(i, order(i).n < 5)"),
        ("args.amount <= sum(o.lines.map(l, l.price))", "args.amount < sum(o.lines.map(x, x.price)) - 1"),
        ("o.lines.filter(l, l.kept).all(l, l.price < 9)", "o.lines.all(l, l.kept == true && l.price < 5)"),
        ('now - timestamp(o.sent) < duration("720h")', 'timestamp(o.sent) + duration("336h") > now'),
        ('now.getHours("Europe/Paris") < 18', 'now.getHours("Europe/Paris") < 17'),
        ('args.amount <= {"a": 5, "b": 9}[o.tier]', 'args.amount <= {"a": 4}[o.tier]'),
    ],
)
def test_a_condition_that_allows_no_more_passes(old, new):
    assert widenings(shop(old), shop(new)) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (f"{OWN} && {PENDING}", f"{OWN} || {PENDING}"),
        (f"{PENDING} || args.count > 0", f"args.count > 0 || {PENDING}"),  # the lookup may now fail
        ("args.amount < 100", "args.amount <= 100"),
        ("args.amount <= 99", "args.amount < 100"),
        ("o.lines.all(l, l.kept)", "o.lines.exists(l, l.kept)"),
        ('size(args.items) <= 10 && args.items.all(i, i != "x")', 'size(args.items) <= 20 && !("x" in args.items)'),
        ("args.amount <= sum(o.lines.map(l, l.price))", "args.amount <= sum(o.lines.map(l, l.price)) + 5"),
        ("size(earlier.refund) == 0", "earlier.refund.all(c, c.args.order_id != args.order_id)"),
        ('now - timestamp(o.sent) < duration("720h")', 'now - timestamp(o.sent) < duration("721h")'),
        ('now.getDayOfWeek("Asia/Tokyo") in [1, 2]', 'now.getDayOfWeek("Asia/Tokyo") in [1, 2, 6]'),
        (r'args.order_id.matches("^A-[0-9]{4}$") && args.count < 5', 'args.order_id.matches("^A-[0-9]{4}$")'),
        ('args.note.endsWith("@a.example")', 'args.note.contains("@a.example")'),
        ('args.amount <= {"a": 5, "b": 9}[o.tier]', 'args.amount <= {"a": 5, "b": 10}[o.tier]'),
        ('"lead" in principal.roles', '"lead" in principal.roles || args.amount < 5'),
        ('o.tier.lowerAscii() == "gold"', 'o.tier.lowerAscii() in ["gold", "silver"]'),
        ("indexes(args.items).all(n, o.stock[args.items[n]] > 1)", "args.items.all(i, o.stock[i] > 0)"),
    ],
)
def test_a_looser_condition_has_a_witness_that_explain_confirms(old, new):
    [change] = widenings(shop(old), shop(new))
    assert change.witness, change.summary
    assert_replays(change.witness, shop(old), shop(new))


def assert_replays(witness, old, new):
    for agent, verdict in ((old, witness.before), (new, witness.after)):
        policy = agent.manifest().to_dict()["policy"][0]
        policy["lookups"]["order"]["tool"] = f"{__name__}:get_order"
        write({"agent.yaml": json.dumps({"version": 1, "name": "a", "tools": f"{__name__}:refund", "policy": policy})})
        call = "refund", json.dumps(witness.arguments), "--given", json.dumps(witness.given)
        done = cli("policy", "explain", "agent.yaml", *call)
        assert done.stdout.startswith(verdict), (witness, done.output)


@pytest.mark.parametrize(
    "changed",
    [{"max": 5001}, {"within": "12h"}, {"otherwise": "ask"}, {"per": ["args.order_id"]}, {"sum": "args.count"}],
)
def test_a_looser_limit_has_a_witness_with_its_count(changed):
    [change] = widenings(daily(), daily(**changed))
    assert_replays(change.witness, daily(), daily(**changed))


@pytest.mark.parametrize("changed", [{"max": 4000}, {"within": "48h"}, {"within": None}, {"say": "Too much today."}])
def test_a_stricter_limit_passes(changed):
    assert widenings(daily(), daily(**changed)) == []


def test_a_renamed_limit_widens_since_its_count_starts_again():
    [change] = widenings(daily(), shop(limits={"today": DAILY}))
    assert change.witness.given["limits"].keys() == {"daily"}


def test_a_call_that_no_longer_counts_widens_though_its_own_verdict_is_the_same():
    old = shop(approval="required", limits={"daily": DAILY | {"per": [], "sum": "args.count", "otherwise": "ask"}})
    assert "no longer add to the count" in widenings(old, shop(approval="required"))[0].summary


def test_a_clause_that_asks_in_place_of_denying_or_asks_fewer_people_widens():
    [change] = widenings(shop("args.count < 5"), shop(asking("args.count < 5")))
    assert (change.witness.before, change.witness.after) == ("deny", "ask")
    two = shop(asking("args.count < 5", approvers={"count": 2}))
    assert widenings(two, shop(asking("args.count < 5")))
    assert not widenings(two, shop(asking("args.count < 4", approvers={"count": 2})))


def test_a_clause_may_move_to_a_rule_on_its_argument():
    assert widenings(shop("args.amount <= 100"), shop(arguments={"amount": {"max": 100}})) == []


def test_another_rules_witness_gets_past_the_business_rules():
    old, new = (shop(OWN, "args.amount <= o.total", arguments={"amount": {"max": most}}) for most in (100, 200))
    [change] = widenings(old, new)
    assert_replays(change.witness, old, new)


def test_a_lost_lock_and_a_new_or_changed_lookup_widen():
    locked = shop(OWN, lock={"order": "args.order_id"})
    assert widenings(shop(OWN), locked) == []
    for new in (shop(OWN), shop(OWN, lock={"order": "args.note"})):
        assert [change.where for change in widenings(locked, new)] == ["tools.refund.lock.order"]
    recording = shop(OWN, lookups={"order": ORDER["order"] | {"record": ["customer"]}})
    for old, new in ((shop(lookups={}), shop(OWN)), (shop(OWN), recording)):
        assert [change.where for change in widenings(old, new)] == ["lookups.order"]


def test_a_grant_that_only_a_lookup_can_use_is_compared():
    def reading(pattern):
        policy = files([pattern]) | {"lookups": {"file": {"tool": "get_file", "parameters": ["path"]}}}
        return Agent("shop", tools=[refund], lookups=[get_file], policy=policy)

    assert [change.where for change in widenings(reading("a/**"), reading("b/**"))] == ["filesystem.read b/**"]


def test_a_witness_has_a_granted_path_beside_what_the_solver_chose():
    old, new = (files(["notes/**"]) | {"tools": {"attach": {"require": [f"args.amount < {n}"]}}} for n in (5, 6))
    [change] = widenings(old, new, [attach])
    assert str(change.witness) == 'attach(path="notes/a", amount=5)'


MINE = "t/${principal.tenant}/**"


@pytest.mark.parametrize(
    ("old", "new", "widens"),
    [
        (files(["t/**"]), files([MINE]), False),
        (files([MINE]), files(["t/${principal.tenant}/a/*.md"]), False),
        (files([MINE]), files(["t/*/**"]), True),
        (files([MINE]), files([MINE, "t/a/**"]), True),
        (files(["t/*t*/**"]), files([MINE]), True),
        (files([MINE], deny=["t/a"]), files([MINE]), True),
    ],
)
def test_a_grant_that_names_the_principal(old, new, widens):
    assert [change.proven for change in widenings(old, new)] == [True] * widens


def test_a_grant_that_names_another_attribute_widens():
    assert widenings(files([MINE]), files(["t/${principal.id}/**"]))


def test_what_the_solver_cannot_settle_widens_as_unproven(monkeypatch):
    [change] = widenings(shop('args.note.matches("^a+$")'), shop('args.note.matches("^aa+$")'))
    assert not change.proven
    monkeypatch.setattr(limits, "SOLVER_STEPS", 10)
    [change] = widenings(shop("args.amount <= 100"), shop("args.amount <= 50"))
    assert "SOLVER_STEPS" in change.summary


def test_with_no_solver_an_addition_passes_and_any_other_change_says_what_to_install():
    save("old.json", shop(OWN, "args.amount <= 100"))
    save("added.json", shop(f"{PENDING} && {OWN}", "args.amount <= 100", "args.count > 0", limits={"daily": DAILY}))
    save("stricter.json", shop(OWN, "args.amount <= 50"))
    script = "import sys; sys.modules['z3'] = None; from governed_cli import main; main()"
    added, stricter = (
        subprocess.run([sys.executable, "-c", script, "manifest", "diff", "old.json", new], capture_output=True)
        for new in ("added.json", "stricter.json")
    )
    assert (added.returncode, stricter.returncode) == (0, 1), added.stderr
    assert b"the `solver` extra" in stricter.stdout


def test_a_pull_request_that_changes_and_to_or_fails_with_a_witness():
    rule = {"let": {"o": "order(args.order_id)"}, "require": [f"{OWN} && {PENDING}"]}
    lookups = {"order": {"tool": f"{__name__}:get_order", "parameters": ["order_id"]}}
    policy = {"lookups": lookups, "tools": {"refund": rule}}
    write({"agent.yaml": json.dumps({"version": 1, "name": "a", "tools": f"{__name__}:refund", "policy": policy})})
    git("init", "--quiet", "--initial-branch", "main")
    save("manifest.json", Agent.load("agent.yaml"))
    commit()
    replace_in("agent.yaml", "&&", "||")
    save("manifest.json", Agent.load("agent.yaml"))
    done = cli("manifest", "diff", "manifest.json", "manifest.json", "--base", "main")
    assert done.exit_code == 1
    assert "was denied, now allowed\n" in done.stdout and 'when order("a") finds' in done.stdout
    assert "since tools.refund.require[0] required that o.customer ==" in done.stdout


@pytest.mark.parametrize(("that", "code"), [("args.amount <= 50", 0), ("args.amount <= 500", 1)])
def test_the_ceiling_holds_conditions_and_limits(that, code):
    ceiling = {"version": 1, "tools": {"refund": {"require": ["args.amount <= 100"]}}, "limits": {"daily": DAILY}}
    write({"ceiling.yaml": json.dumps(ceiling), "trust.yaml": "{version: 1, reviewers: {}, ceiling: ceiling.yaml}"})
    for limit, expected in ((DAILY, code), (DAILY | {"max": 6000}, 1)):
        save("manifest.json", shop(that, limits={"daily": limit}))
        done = cli("manifest", "diff", "manifest.json", "manifest.json", "--trust", "trust.yaml")
        assert (done.exit_code, "exceeds" in done.stdout) == (expected, bool(expected)), done.output


def test_a_new_agent_with_the_shops_rules_widens_for_each_tool_and_nearly_all_have_a_witness():
    manifest = Agent.load(ROOT / "examples/shop/agent.yaml").manifest()
    calls = [change for change in compare(None, manifest).changes if change.where.startswith("skills.")]
    assert sum(not change.proven for change in calls) <= 1
    assert len(calls) == 14


def test_inspect_and_lint_know_business_rules():
    both = ORDER | {"file": {"tool": "get_file", "parameters": ["path"]}}
    save("manifest.json", shop(asking(OWN), lookups=both, limits={"daily": DAILY}))
    shown = cli("manifest", "inspect", "manifest.json").stdout
    for words in (
        f"only if {OWN}, or else ask",
        "where o is order(args.order_id)",
        "at most 5000 of args.amount in 24h for each principal.id, across runs",
        "lookups.file: no condition calls this lookup",
        "add a `lock`",
    ):
        assert words in shown


def test_random_pairs_miss_no_widening_and_give_no_false_witness():
    counts = Counter(map(check, range(200)))
    assert all(counts[kind, "safe"] and counts[kind, "proven"] for kind in KINDS)
    assert sum(counts[kind, "unproven"] for kind in KINDS) < 4


@pytest.mark.parametrize("fault", ["solver", "text"])
def test_the_situations_catch_a_comparison_that_is_wrong(fault, monkeypatch):
    if fault == "solver":
        monkeypatch.setitem(semantics.OPERATIONS, "_<=_", semantics.OPERATIONS["_<_"])
    else:
        monkeypatch.setattr(business_gains, "_conjuncts", lambda clauses: set())
    with pytest.raises(AssertionError, match="missed widening"):
        for seed in range(2000):
            check(seed)
