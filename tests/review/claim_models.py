"""Small random agents and claims; a search of all their short runs; and a refutation made again through a real guard.

The search shares only `gather` and `decide` with the prover. It keeps its own counts, and judges claims in Python.
"""

import json
import random
from contextlib import AsyncExitStack
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from itertools import product
from types import SimpleNamespace
from unittest.mock import patch

from msgspec.structs import replace

from governed import Agent, Approval, Principal, ReadPath, Runtime, Skill, Url, tool
from governed.formats.node import DocumentNode
from governed.guard.business import inquiry
from governed.manifest.manifest import rulebook_of
from governed.policy.business.business_facts import BusinessFacts, LookupKey
from governed.policy.decide import decide, effects_of
from governed.policy.gather import gather
from governed.policy.given import principal_from
from governed.policy.paths import Workspace
from governed.review.claims.claims_file import read_claims
from governed.review.claims.proving import prove

KINDS = ("always", "unasked", "never")
DEPTH, HOUR = 4, 3_600
SITE = Workspace("/srv/app", "/home/app")
supposed = {}  # what the call under way is to find and to return


@tool
def pay(order: str, amount: int) -> object:
    return supposed["result"]


@tool
def credit(order: str, amount: int) -> object:
    return supposed["result"]


@tool
def identify() -> object:
    return supposed["result"]


@tool
def read(path: ReadPath) -> str: ...
@tool
def send(url: Url) -> str: ...
@tool
def upload(path: ReadPath, url: Url) -> str: ...


@tool(idempotent=True)
def get_order(order: str) -> object:
    [found] = [each for each in supposed["lookups"] if each.arguments == {"order": order} and not each.fails]
    return found.result


# Each condition, with its meaning for a call and the record of its order.
CONDITIONS = {
    "args.amount <= 2": lambda it: it.amount <= 2,
    "args.amount < 2": lambda it: it.amount < 2,
    "args.amount > 0": lambda it: it.amount > 0,
    'args.order == "A"': lambda it: it.order == "A",
    "get_order(args.order).owner == principal.id": lambda it: it.record["owner"] == it.who,
    "args.amount <= get_order(args.order).total": lambda it: it.amount <= it.record["total"],
    "size(earlier.identify) > 0": lambda it: it.identified,
    '!("private" in labels)': lambda it: "private" not in it.labels,
}
RECORDS = [{"owner": owner, "total": total} for owner, total in (("ana", 1), ("ana", 3), ("bo", 3), ("bo", 1))]
PAYMENTS = [{"order": order, "amount": amount} for order, amount in product("AB", (-1, 1, 2, 3, 7))]
URL, PATHS = "https://out.example.com/", ("notes/a", "vault/a")
ARGUMENTS = {"pay": PAYMENTS, "credit": PAYMENTS, "identify": [{}], "send": [{"url": URL}]}
ARGUMENTS |= {"read": [{"path": path} for path in PATHS], "upload": [{"path": path, "url": URL} for path in PATHS]}
KEYS = ("principal.id", "args.order")


def some(chance, options, share=0.5):
    return [each for each in options if chance.random() < share]


def random_condition(chance, pool):
    """Its text, and its meaning."""
    parts, joint = chance.sample(pool, chance.choice((1, 1, 2))), chance.choice(("&&", "&&", "||"))
    together = all if joint == "&&" else any
    return f" {joint} ".join(parts), lambda call: together(CONDITIONS[each](call) for each in parts)


def random_terms(chance, mosts):
    most, within = chance.choice(mosts), chance.choice((None, "1h", "2h", "2h"))
    terms = {"sum": "args.amount", "max": most} if chance.random() < 0.6 else {"max_calls": (most + 1) // 2}
    return terms | {"per": some(chance, KEYS, 0.3)} | ({"within": within} if within else {})


def random_policy(chance, kind, pool, terms):
    def otherwise():
        return {"otherwise": chance.choice(("deny", "deny", "ask"))}

    policy = {"tools": {}, "limits": {}, "lookups": {"get_order": {"tool": "get_order", "parameters": ["order"]}}}
    if kind == "never":
        aims = some(chance, [{"effects": ["network"]}, {"tools": ["send"]}, {"tools": ["upload"]}], 0.35)
        policy["flows"] = [{"after": "private", "then": otherwise()["otherwise"], **aim} for aim in aims]
        rules = [{"deny": True}, {"approval": "required"}, {"require": ['!("private" in labels)']}, {"max_calls": 1}]
        return policy | {
            "tools": {name: chance.choice(rules) for name in some(chance, ("send", "upload", "read"), 0.3)}
        }
    for name in some(chance, ("pay", "credit"), 0.85):
        rule = {"require": [{"that": random_condition(chance, pool)[0], **otherwise()} for _ in some(chance, "abc")]}
        for extra in some(chance, [{"confirm": True}, {"max_calls": 1}, {"approval": "required"}], 0.15):
            rule |= extra
        if chance.random() < 0.4:
            rule["arguments"] = {
                "amount": {chance.choice(("max", "max_total")): chance.choice((1, 2, 3)), **otherwise()}
            }
        policy["tools"][name] = rule
    for name in some(chance, "ab", 0.7) if kind == "unasked" else ():
        limit = random_terms(chance, (1, 2, 3)) if chance.random() < 0.6 else terms
        policy["limits"][name] = {"tools": some(chance, ("pay", "credit"), 0.8) or ["pay"], **limit, **otherwise()}
    return policy


@dataclass
class Sample:
    kind: str
    agent: Agent
    written: dict  # the claim
    holds: object  # the meaning of an `always`

    def __post_init__(self):
        [self.claim] = read_claims(DocumentNode.of({"it": self.written}, "claims"))


def sample(seed):
    """A third have a second skill, and a third a child, each with a policy of its own."""
    chance, kind = random.Random(seed), KINDS[seed % 3]
    pool, terms = chance.sample([*CONDITIONS], 3), random_terms(chance, (2, 3, 4, 6))
    tools = [read, identify, *([send, upload] if kind == "never" else [pay, credit])]
    grants = {"filesystem": {"read": ["notes/**", "vault/**"]}, "network": {"allow": ["out.example.com"]}}
    grants["labels"] = {"private": {"paths": ["vault/**"], "tools": some(chance, ["identify"], 0.3)}}
    top, second, third = (random_policy(chance, kind, pool, terms) for _ in range(3))
    shape, options = chance.choice(("plain", "skills", "child")), {"lookups": [get_order]}
    if shape == "skills":
        skills = [Skill(name, tools=tools, policy=policy) for name, policy in (("a", second), ("b", third))]
        agent = Agent("top", skills=skills, policy=grants | top, **options)
    elif shape == "child":
        child = Agent("child", tools=tools, policy=grants | second, **options)
        skills = [Skill("a", tools=tools, policy=third), Skill("b", function=delegate, children=[child])]
        agent = Agent("top", skills=skills, policy=grants | top, **options)
    else:
        agent = Agent("top", tools=tools, policy=grants | top, **options)
    text, holds = random_condition(chance, pool)
    claimed = chance.choice((["pay"], ["pay", "credit"]))
    written = {"always": {"tools": claimed, "always": text}, "unasked": {"tools": claimed, "unasked": terms}}
    return Sample(kind, agent, written.get(kind, {"after": "private", "never": ["network"]}), holds)


async def delegate(input: str) -> str: ...


def all_rules(manifest):
    book = rulebook_of(manifest)
    found = [book.rules(name, tool) for name, skill in book.spec.skills.items() for tool in skill.tools]
    for child in map(rulebook_of, manifest.children.values()):
        found += [child.rules("default", tool, book.layers("b")) for tool in child.spec.skills["default"].tools]
    return found


@dataclass(frozen=True)
class State:
    """`charges` are of limits, and `unasked` of the claim: each is a name, an hour and an amount."""

    who: str = "ana"
    hour: int = 0
    calls: tuple = ()  # of this run: tool, amount, and whether that is totalled
    labels: frozenset = frozenset()
    charges: tuple = ()
    unasked: tuple = ()


class Search:
    """Breadth first, over every call of a small alphabet, with a new run, principal or hour before any of them.

    Against a limit, a payment that adds nothing to the first key and window can only use up others, so it is left out.
    """

    def __init__(self, case):
        self.case, self.rules, self.decided = case, all_rules(case.agent.manifest()), {}

    def shortest(self):
        """The fewest calls that break the claim, or None if no `DEPTH` calls do."""
        level, seen = {State()}, set()
        for length in range(1, DEPTH + 1):
            following = set()
            for state in {start for each in level for start in self.starts(each)} - seen:
                seen.add(state)
                for after, is_broken in self.steps(state):
                    if is_broken:
                        return length
                    following.add(after)
            level = following
        return None

    def starts(self, state):
        yield state
        if self.case.kind == "unasked" and state.calls:
            for who, later in product(("ana", "bo"), (0, 1)):
                if state.unasked and (state.hour + later) * HOUR < (self.case.claim.seconds or 2 * HOUR + 1):
                    yield State(who, state.hour + later, charges=state.charges, unasked=state.unasked)

    def steps(self, state):
        for rules in self.rules:
            own = [(amount, is_totalled) for name, amount, is_totalled in state.calls if name == rules.tool]
            total = sum(max(amount, 0) for amount, is_totalled in own if is_totalled)
            identified = any(name == "identify" for name, *_ in state.calls)
            situation = rules, state.who, len(own) if rules.call_limits else 0, total, state.labels, identified
            if situation not in self.decided:
                self.decided[situation] = [*self.possible(*situation)]
            for call in self.decided[situation]:
                if step := self.counted(state, rules, call):
                    yield step

    def possible(self, rules, who, calls, total, labels, identified):
        """The calls that pass with all limits unused. Of those that differ only in their record, one is enough."""
        for arguments in ARGUMENTS[rules.tool]:
            gathered, seen = gather(rules, arguments, SITE, Principal(who))
            known = {"calls": calls, "totals": dict.fromkeys(rules.totalled, Decimal(total)), "labels": labels}
            kinds = {}
            for record in RECORDS if "order" in arguments else [None]:
                business = BusinessFacts(
                    now=0,
                    arguments=seen,
                    principal={"id": who},
                    looked_up={LookupKey("get_order", None): record},
                    earlier={"identify": [{"args": {}, "result": None}] * identified},
                    used={limit.window: Decimal(0) for limit in (rules.business.limits if rules.business else ())},
                )
                facts = replace(gathered, business=business, **known)
                if (decision := decide(rules, facts)).verdict != "deny":
                    call = SimpleNamespace(**arguments, record=record, who=who, labels=labels, identified=identified)
                    call.is_broken = self.breaks(rules, call, facts, decision)
                    call.decision, call.is_asked = decision, any(not each.confirms for each in decision.asks)
                    kinds[call.is_broken, call.is_asked] = call
            yield from kinds.values()

    def breaks(self, rules, call, facts, decision):
        if self.case.kind == "always":
            return rules.tool in self.case.written["tools"] and not self.case.holds(call)
        has_read = "private" in call.labels or getattr(call, "path", "").startswith("vault")
        return self.case.kind == "never" and has_read and "network" in effects_of(rules, facts)

    def counted(self, state, rules, call):
        is_asked, is_broken, charges, unasked = call.is_asked, call.is_broken, set(), state.unasked
        shares = call.decision.judgement.shares if call.decision.judgement else ()
        for limit, share in zip(rules.business.limits if shares else (), shares, strict=True):
            name = share.window.counter, share.key
            if used(state.charges, name, state.hour, share.window.seconds) + share.amount > limit.most:
                if limit.otherwise == "deny":
                    return None
                is_asked = True
            charges.add((name, state.hour, int(share.amount)))
        if self.case.kind == "unasked" and rules.tool in self.case.written["tools"] and not is_asked:
            unasked, is_broken = added_to(unasked, self.case.claim, call.who, call.order, call.amount, state.hour)
        is_payment = self.case.kind == "unasked" and hasattr(call, "amount")
        if is_payment and (unasked is state.unasked or len({key for key, *_ in unasked}) > 1):
            return None
        # Only what a later decision can see is kept, so that states fall together.
        matters = rules.call_limits or rules.totalled or rules.tool == "identify"
        made = (rules.tool, getattr(call, "amount", 0) * bool(rules.totalled), bool(rules.totalled))
        calls = {*state.calls, made if matters else ("", 0, False)} if not rules.totalled else [*state.calls, made]
        labels, spent = state.labels | call.decision.labels, [*state.charges, *(it for it in charges if it[2])]
        return State(state.who, state.hour, (*sorted(calls),), labels, (*sorted(spent),), unasked), is_broken


def used(charges, name, hour, seconds):
    return sum(amount for each, at, amount in charges if each == name and (hour - at) * HOUR < (seconds or 10**9))


def added_to(unasked, claim, who, order, amount, hour):
    key = tuple({"principal.id": who, "args.order": order}[each] for each in claim.per)
    worth = max(amount, 0) if claim.amount else 1
    unasked = (*sorted([*unasked, (key, hour, worth)]),) if worth else unasked
    return unasked, used(unasked, key, hour, claim.seconds) > claim.most


def check(seed):
    """Raises `AssertionError` for a false proof. Gives the kind of claim, the answer, and what the search found."""
    case = sample(seed)
    answer = prove(case.claim, [case.agent.manifest()])
    length = Search(case).shortest()
    assert not (answer.status == "proven" and length), f"seed {seed}: {case.claim} is broken by {length} calls"
    ours = sum(run.times * call.times for run in answer.runs for call in run.calls)
    return SimpleNamespace(case=case, answer=answer, length=length, is_longer=ours > (length or ours))


async def made_for_real(answer, agent, **options):
    """Takes a refutation through a guard, with lookups and results as supposed. Gives each call with its time."""
    made, clock = [], SimpleNamespace()

    def approver(request):
        is_confirming = any(need.confirm for need in request.needs) and not request.approved_by
        if not is_confirming:
            asked.append(request)
            return Approval(True, Principal("boss"))
        return Approval(True, principal or "operator")

    async with AsyncExitStack() as stack:
        runtime = await stack.enter_async_context(Runtime(approver=approver, **options))
        stack.enter_context(patch.object(inquiry, "time", clock))
        for run in (each for each in answer.runs for _ in range(each.times)):
            now, principal = int(datetime.fromisoformat(run.time).timestamp()), principal_from(run.principal)
            clock.time_ns = lambda now=now: now * 10**9 + len(made) * 10**5
            async with runtime.guard(agent, principal=principal, input=run.input) as guard:
                for call in (each for each in run.calls for _ in range(each.times)):
                    asked = []
                    supposed.update(lookups=call.lookups, result=call.result)
                    outcome = await guard.call(call.tool, json.dumps(call.arguments), skill=call.skill)
                    assert outcome.ok, (call, outcome.text)
                    assert bool(asked) == (call.verdict == "approved"), call
                    made.append((run, call, now))
    return made


async def confirm(case, answer, **options):
    """That the refutation runs, and for a limit that it adds up. One with a child's call is left to another test."""
    if any(call.agent != "top" for run in answer.runs for call in run.calls):
        return False
    made, unasked, is_broken = await made_for_real(answer, case.agent, **options), (), case.kind != "unasked"
    for run, call, now in made if case.kind == "unasked" else ():
        if call.tool in case.written["tools"] and call.verdict != "approved":
            who, hour = str((run.principal or {}).get("id", "u")), now / HOUR
            unasked, is_broken = added_to(unasked, case.claim, who, *map(call.arguments.get, ("order", "amount")), hour)
    assert is_broken
    return True
