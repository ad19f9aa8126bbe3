"""Random pairs of conditions and limits, checked against `decide` on many small situations.

`benchmarks/business_gate.py` makes the long run.
"""

import copy
import random
from decimal import Decimal
from functools import cache

from msgspec.structs import replace

from governed import Agent, tool
from governed.formats.node import DocumentNode
from governed.guard.validation import validated
from governed.manifest.manifest import rulebook_of
from governed.policy.business.business_facts import BusinessFacts, LookupKey
from governed.policy.business.supposing import principal_data, supposed
from governed.policy.conditions.json_data import data_of
from governed.policy.decide import decide
from governed.policy.facts import CallFacts
from governed.policy.given import principal_from, read_given
from governed.policy.layer import Layer
from governed.policy.policy import Policy, written
from governed.policy.rules import Rules
from governed.review.diff.grants import tool_widenings
from governed.review.diff.witnesses import WORKSPACE
from governed.review.rules.resources import Resources
from governed.tools.declaring import executor_of

NOW = 1_767_605_400 * 10**6
SITUATIONS = 200  # for each pair, out of ten times as many


@tool
def refund(order_id: str, amount: float, count: int, urgent: bool, items: list[int]) -> str:
    """Refund."""


LOOKUPS = {"order": {"tool": "get_order", "parameters": ["order_id"]}}
SPEC = rulebook_of(Agent("a", tools=[refund]).manifest()).spec.tools["refund"]

# A condition is a list: a template, and what fills each of its places. A place's letter says what may stand there.
WORDS = {
    "K": ["0", "1", "2", "3", "1.5"],
    "R": ["<", "<=", "<=", ">", ">=", "==", "!="],
    "E": ["==", "==", "!="],
    "J": ["&&", "||"],
    "S": ['"a"', '"b"', '"ab"'],
    "M": ["all", "all", "exists", "exists_one"],
    "H": ['"24h"', '"48h"', '"72h"'],
    "N": ["args.amount", "args.amount", "args.count", "o.total", "args.amount + args.count", "args.count * 2"],
    "T": ["args.order_id", "o.status", "o.customer", "principal.id", "principal.team"],
}
FORMS = {
    "plain": ["N R K", "N R K", "N R N", "T E S", "T E T", "T in [S, S]", "args.urgent", "has(o.total)"],
    "text and time": ["T.startsWith(S)", "size(T) R K", "now - timestamp(o.placed) R duration(H)", "N R K", "T E S"],
    "lists": [
        "args.items.M(i, i R K)",
        "o.lines.M(l, l.price R N)",
        "K in args.items",
        "size(args.items) R K",
        "sum(o.lines.map(l, l.price)) R N",
        "earlier.identify.M(c, c.result E T)",
        "size(earlier.identify) R K",
        "N R K",
    ],
}
JOINS = ["(C J C)", "(C J C)", "(C J C)", "!(C)", "(C ? C : C)"]
KINDS = {"plain": 45, "limits": 40, "lists": 10, "text and time": 5}  # how many in a hundred


def is_place(template, at):
    return template[at] in (*WORDS, "C") and not template[at - 1 : at].isalpha()


def condition(rng, kind, depth):
    template = rng.choice(JOINS if depth and rng.random() < 0.6 else FORMS[kind])
    places = [letter for at, letter in enumerate(template) if is_place(template, at)]
    return [template, *(condition(rng, kind, depth - 1) if it == "C" else rng.choice(WORDS[it]) for it in places)]


def spelled(node):
    if isinstance(node, str):
        return node
    template, parts = node[0], iter(node[1:])
    return "".join(spelled(next(parts)) if is_place(template, at) else it for at, it in enumerate(template))


def changed(rng, node, kind):
    template = node[0]
    places = [letter for at, letter in enumerate(template) if is_place(template, at)]
    roll = rng.random()
    if roll < 0.2 or not places:
        return ["(C J C)", node, rng.choice(["&&", "&&", "||"]), condition(rng, kind, 0)]
    if roll < 0.4 and template == "(C J C)":
        return rng.choice([[template, *node[:0:-1]], node[1]])
    at = rng.randrange(len(places))
    part = changed(rng, node[at + 1], kind) if places[at] == "C" else rng.choice(WORDS[places[at]])
    return [*node[: at + 1], part, *node[at + 2 :]]


def clause(rng, kind):
    return {"that": condition(rng, kind, 2), "otherwise": rng.choice(["deny", "deny", "deny", "ask"])}


LIMIT_WORDS = {
    "per": [[], ["principal.id"], ["args.order_id"]],
    "within": ["1h", "24h", "720h", None],
    "sum": [None, "args.amount", "o.total"],
    "max": [0, 1, 2, 3],
    "otherwise": ["deny", "deny", "ask"],
}


def limit(rng):
    return {key: rng.choice(words) for key, words in LIMIT_WORDS.items()}


def pair(rng, kind):
    forms = "plain" if kind == "limits" else kind
    old = {"require": [clause(rng, forms) for _ in range(rng.randint(kind != "limits", 2))]}
    old["limits"] = [limit(rng) for _ in range(rng.randint(1, 2) if kind == "limits" else 0)]
    new = copy.deepcopy(old)
    for _ in range(rng.randint(1, 2)):
        roll = rng.random()
        if new["limits"] and roll < 0.7:
            key = rng.choice([*LIMIT_WORDS, "within", "max", "max"])
            rng.choice(new["limits"])[key] = rng.choice(LIMIT_WORDS[key])
        elif not new["require"] or roll < 0.08:
            new["require"].insert(0, clause(rng, forms))
        elif roll < 0.16:
            rng.choice(new["require"])["otherwise"] = rng.choice(["deny", "ask"])
        else:
            chosen = rng.choice(new["require"])
            chosen["that"] = changed(rng, chosen["that"], forms)
    return policy(old), policy(new)


def policy(side):
    limits = {}
    for number, each in enumerate(side["limits"]):
        amount = each["sum"] and each["sum"].replace("o.", "order(args.order_id).")
        size = {"sum": amount, "max": each["max"]} if amount else {"max_calls": each["max"]}
        others = {key: each[key] for key in ("per", "within", "otherwise") if each[key]}
        limits[f"limit{number}"] = {"tools": ["refund"], **size, **others}
    require = [{**each, "that": spelled(each["that"])} for each in side["require"]]
    rule = {"let": {"o": "order(args.order_id)"}, "require": require}
    return {"lookups": LOOKUPS, "tools": {"refund": rule}, "limits": limits}


def rules_of(data):
    return Rules("default", "refund", SPEC, ["refund"], [Layer("policy[0]", written(Policy.from_dict(data)).spec)])


@cache
def situations():
    """Most are well formed. Some have a failed lookup, a missing field or a wrong type."""
    rng = random.Random(0)

    def number():
        return Decimal(rng.choice(["-1", "0", "0.5", "1", "1", "1.5", "1.75", "2", "2", "2.5", "3", "4"]))

    def text():
        return rng.choice(["a", "a", "b", "ab", "abc", "", "c"])

    def record(**fields):
        odd = {key: rng.choice([None, "a", 1, True]) if rng.random() < 0.05 else it for key, it in fields.items()}
        return {key: value for key, value in odd.items() if rng.random() < 0.95}

    def several(make):
        return [make() for _ in range(rng.choice([0, 1, 1, 2, 3, 4, 7]))]

    found = []
    for _ in range(10 * SITUATIONS):
        arguments = {"order_id": text(), "amount": number(), "count": int(number()), "urgent": rng.random() < 0.5}
        placed = f"2026-01-0{rng.randint(1, 5)}T{rng.choice(['09', '21'])}:30:00Z"
        lines = several(lambda: record(price=number()))
        order = record(total=number(), status=text(), customer=text(), placed=placed, lines=lines)
        key, has_failed = LookupKey("get_order", None), rng.random() < 0.08
        facts = BusinessFacts(
            now=NOW,
            arguments=arguments | {"items": several(lambda: int(number()))},
            principal={"id": text() or "u", **record(team=text())},
            looked_up={} if has_failed else {key: order},
            failed=frozenset([key] if has_failed else []),
            earlier={"identify": several(lambda: {"args": {}, "result": text()})},
        )
        found.append(facts)
    return found


def counts(rng, limits):
    """A longer window of one count holds no less."""
    used, totals = {}, {}
    for each in sorted(limits, key=lambda each: each.window.length):
        if each.window not in used:
            more = Decimal(rng.choice([0, 0, 0, 1, 2, 3]))
            used[each.window] = totals[each.window.counter] = totals.get(each.window.counter, 0) + more
    return used


def replayed(rules, witness):
    validated(executor_of(refund), dict(witness.arguments))
    given = read_given(DocumentNode.of(dict(witness.given), "given"))
    if not rules.business:
        return "allow"
    principal = principal_data(principal_from(given.principal))
    known = supposed(rules.business, given, data_of(witness.arguments), principal, NOW)
    decision = decide(rules, CallFacts(WORKSPACE, business=known))
    assert not decision.judgement.lacks, witness
    return decision.verdict


def check(seed):
    """The kind of pair, and how it came out. Fails on a missed widening or a false witness."""
    rng = random.Random(seed)
    [kind] = rng.choices([*KINDS], KINDS.values())
    sides = pair(rng, kind)
    old, new = map(rules_of, sides)
    changes = list(tool_widenings(old, new, "", Resources()))
    for witness in filter(None, (change.witness for change in changes)):
        verdicts = replayed(old, witness), replayed(new, witness)
        assert verdicts == (witness.before, witness.after), f"false witness: seed {seed} {sides} {witness}"
    if any(change.proven for change in changes):
        return kind, "proven"
    if any(change.summary.startswith("unproven") for change in changes):
        return kind, "unproven"
    limits = [each for rules in (old, new) if rules.business for each in rules.business.limits]
    for known in rng.sample(situations(), SITUATIONS) if sides[0] != sides[1] else ():
        facts = CallFacts(WORKSPACE, business=replace(known, used=counts(rng, limits)) if limits else known)
        if (after := decide(new, facts).verdict) != "deny":
            assert after.rank <= decide(old, facts).verdict.rank, f"missed widening: seed {seed} {sides} {facts}"
    return kind, "count lost" if changes else "safe"
