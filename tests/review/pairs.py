"""Random pairs of policies, checked against brute force: every small call is decided under both.

`python -m tests.review.pairs 100000` makes the long run.
"""

import copy
import random
import sys
from collections import Counter
from decimal import Decimal
from functools import cache
from itertools import product

from msgspec.structs import replace

from governed import Policy, Principal, ReadPath, Url, WritePath, tool
from governed.manifest import Manifest
from governed.manifest.manifest import rulebook_of
from governed.policy.decide import decide
from governed.policy.facts import CallFacts, PathFact, UrlFact
from governed.policy.gather import gather
from governed.policy.network import Address
from governed.policy.paths import Workspace
from governed.policy.policy import granting
from governed.policy.policy import written as written_policy
from governed.policy.policy_spec import EFFECTS, FilesystemSpec, NetworkSpec, as_data
from governed.review import compare
from tests.review.kit import agent, ping, start

WORKSPACE = Workspace("/workspace", "/home/user")
OTHER_SITES = [Workspace("/a", "/a"), Workspace("/", "/b"), Workspace("/a/b", "/a")]
NAMES = ["a", "b", "A", "ab", "ba", "c"]
PATHS = ["/".join(names) for depth in range(3) for names in product(NAMES, repeat=depth)]
PATHS += ["/".join(names) for names in product("abc", repeat=3)]
SEGMENTS = ["a", "a", "b", "b", "A", "ab", "*", "*", "**", "**", "a*", "*b", "?", "[ab]", "[!a]", "?*"]
HOSTS = ["h.test", "a.h.test", "*.h.test", "*.test", "*", "127.0.0.1"]
ORIGINS = ["https://h.test", "https://a.h.test", "https://b.h.test", "https://o.test", "https://o.org"]
ORIGINS += ["http://h.test", "https://h.test:8", "https://127.0.0.1"]
URL_PATHS = ["/", "/a", "/A", "/b", "/ab", "/a/a", "/a/b", "/b/a", "/a;b", "/a%2Fb", "/a/%252e"]
ADDRESSES = [Address.parse(origin + path)[0] for origin in ORIGINS for path in URL_PATHS]
TEXTS = ["", "a", "b", "ab", "a@b", "b@b", "a b", "1", "c"]


@tool
def pay(amount: int, to: str) -> str:
    """Pay."""
    return ""


@tool
def publish(path: ReadPath, url: Url | None = None, copy: WritePath | None = None) -> str:
    """Always reads, and may also send and write."""
    return ""


@tool(effects=["remote"])
def upload(url: Url, path: ReadPath | None = None) -> str:
    """Always sends, and may also read."""
    return ""


def some(rng, make, most=3, least=0):
    return [make(rng) for _ in range(rng.randint(least, most))]


def path(rng):
    return "/".join(rng.choices(SEGMENTS, k=rng.randint(1, 3)))


def anchored(rng):
    return rng.choice(["", "", "/", "~/"]) + path(rng)


def url(rng):
    method, scheme = rng.choice(["", "", "GET ", "POST "]), rng.choice(["", "", "https://", "http://"])
    tail = rng.choice(["", "", "/a", "/a/**", "/*", "/a*", "/*/**", "/a?*", "/b/*"])
    return method + scheme + rng.choice(HOSTS) + rng.choice(["", "", "", ":8"]) + tail


def command(rng):
    return " ".join([rng.choice("pq"), *some(rng, lambda rng: rng.choice("ab*"), 2), *some(rng, lambda _: "**", 1)])


def constraint(rng, tests):
    found = {test: rng.choice(tests[test]) for test in rng.sample(sorted(tests), rng.randint(1, 2))}
    return found | rng.choice([{}, {}, {"otherwise": "ask"}])


def tool_layer(rng):
    numbers = {"min": range(3), "max": range(1, 5), "max_total": range(2, 6), "one_of": [[1], [1, 2], [2, 3, 4]]}
    texts = {"one_of": [["a"], ["a", "ab"], ["a@b", "1"]], "like": ["*", "a*", "*@b", ["*b", "a"], "*@*"]}
    texts |= {"from": ["user", ["user", "pay"]], "equals_principal": ["me"]}
    rule = {"arguments": {"amount": some(rng, lambda rng: constraint(rng, numbers), 2)}}
    rule["arguments"]["to"] = some(rng, lambda rng: constraint(rng, texts), 1)
    rule |= rng.choice([{}, {}, {}, {"max_calls": rng.randint(0, 2)}, {"approval": "required"}])
    flows = some(rng, lambda rng: {"after": "seen", "tools": ["p*"], "then": rng.choice(["ask", "deny"])}, 1)
    return {"tools": {rng.choice(["pay", "p*"]): rule}, "flows": flows}


def file_layer(make):
    return lambda rng: {"filesystem": {"read": some(rng, make, least=1), "deny": some(rng, make, 2)}}


def url_layer(rng):
    return {"network": {"allow": some(rng, url, least=1), "deny": some(rng, url, 1)}}


def flow(rng):
    targets = [{"tools": ["*"]}, {"tools": ["other*"]}, {"effects": rng.sample(EFFECTS, rng.randint(1, 2))}]
    return {"after": rng.choice("xy"), "then": rng.choice(["ask", "deny"]), **rng.choices(targets, [2, 1, 6])[0]}


def flow_layer(rng):
    sources = [{"paths": ["a"]}, {"paths": ["a/**", "b/*"]}, {"paths": ["*/b"]}, {"paths": ["**"]}, {"tools": ["*"]}]
    labels = {name: rng.choice(sources) for name in rng.sample("xy", rng.randint(1, 2))}
    return {"labels": labels, "flows": some(rng, flow, least=1)}


def flow_facts(rules):
    reads = [[PathFact("path", "read", *[f"/workspace/{name}"] * 2)] for name in ("a", "c", "c/a", "c/b", "b/c")]
    writes = [PathFact("copy", "write", "/workspace/c", "/workspace/c")]
    urls = (UrlFact("url", None, ADDRESSES[0]),)
    shapes = (
        product(reads, [[], writes], [(), urls]) if rules.tool == "publish" else product([*reads, []], [[]], [urls])
    )
    for (read, written, sent), labels in product(shapes, ["", "x", "y", "xy"]):
        yield CallFacts(WORKSPACE, paths=(*read, *written), urls=sent, labels=frozenset(labels))


def path_facts(sites):
    def facts(_):
        for site in sites:
            for root in dict.fromkeys([site.root] if len(sites) == 1 else [site.root, site.home, "/"]):
                for each in PATHS:
                    resolved = f"{root.rstrip('/')}/{each}".rstrip("/") or "/"
                    yield CallFacts(site, paths=(PathFact("path", "read", resolved, resolved),))

    return facts


def url_facts(methods):
    return lambda _: (
        CallFacts(WORKSPACE, urls=(UrlFact("url", method, each),)) for each in ADDRESSES for method in methods
    )


def command_facts(rules):
    for argv in (list(words) for count in range(4) for words in product("pq", *["abc"] * count)):
        yield gather(rules, {"argv": argv}, WORKSPACE)[0]


def tool_facts(rules):
    for amount, to, source in product(range(-1, 6), TEXTS, ["", "user", "pay"]):
        known = Principal("u", {"me": to} if amount % 2 else {})
        facts, _ = gather(rules, {"amount": amount, "to": to}, WORKSPACE, known, {source: [to]})
        for calls, total, labels in [(0, 0, ()), (1, 2, ()), (2, 0, ()), (0, 4, ()), (0, 0, ("seen",))]:
            yield replace(facts, calls=calls, totals={"amount": Decimal(total)}, labels=frozenset(labels))


# For each kind: its share of the pairs, its tool, a random layer, and every small call.
KINDS = {
    "relative paths": (50, "read_file", file_layer(path), path_facts([WORKSPACE])),
    "mixed paths": (4, "read_file", file_layer(anchored), path_facts(OTHER_SITES)),
    "urls": (12, "fetch", url_layer, url_facts(["GET", "POST", "PUT"])),
    "urls with no method": (6, ping, url_layer, url_facts([None])),
    "commands": (10, start, lambda rng: {"commands": some(rng, command, least=1)}, command_facts),
    "tool rules": (8, pay, tool_layer, tool_facts),
    "flows, reading": (5, publish, flow_layer, flow_facts),
    "flows, sending": (5, upload, flow_layer, flow_facts),
}


@cache
def template(kind):
    return agent(tools=[KINDS[kind][1]]).manifest().to_dict()


def manifest(kind, layers):
    first, *rest = (written_policy(Policy.from_dict(layer)).spec for layer in layers)
    if kind.startswith("flows"):
        first = replace(
            first, filesystem=FilesystemSpec(read=["**"], write=["**"]), network=NetworkSpec(allow=["h.test"])
        )
    return Manifest({**template(kind), "policy": [as_data(each) for each in (granting(first), *rest)]})


def edited(rng, layers, make):
    """Mostly a small edit, since two unrelated policies nearly always widen."""
    layers, other = copy.deepcopy(layers), make(rng)
    if rng.random() < 0.2:
        return rng.choice([[other], [*layers, other], layers[:1]])
    owner = rng.choice(layers)
    while isinstance(other, dict):
        key = rng.choice(sorted(other))
        if not isinstance(other[key], dict) or key not in owner:
            break
        owner, other = owner[key], other[key]
    if isinstance(other[key], list) and key in owner:
        owner[key] = [each for each in owner[key] if rng.random() < 0.7] + other[key][: rng.randint(0, 2)]
    else:
        owner[key] = other[key]
    return layers


def replayed(rules, witness):
    """The verdict on a witness, from the guard's own `gather`."""
    given = witness.given
    sources = {source: [str(value) for value in values] for source, values in given.get("from", {}).items()}
    facts, _ = gather(rules, dict(witness.arguments), WORKSPACE, Principal("u", given.get("principal", {})), sources)
    facts = replace(facts, calls=given.get("calls", 0), labels=frozenset(given.get("labels", ())))
    totals = {name: Decimal(str(total)) for name, total in given.get("totals", {}).items()}
    return decide(rules, replace(facts, totals=totals)).verdict


def check(seed):
    """The kind of pair, and how it came out. Fails on a missed widening or a false witness."""
    rng = random.Random(seed)
    [kind] = rng.choices(list(KINDS), [each[0] for each in KINDS.values()])
    _, _, make, every_call = KINDS[kind]
    layers = some(rng, make, 2, 1)
    pair = layers, edited(rng, layers, make)
    old, new = (manifest(kind, each) for each in pair)
    [name] = template(kind)["tools"]
    before, after = rulebook_of(old).rules("answer", name), rulebook_of(new).rules("answer", name)
    changes = compare(old, new).changes
    for witness in filter(None, (change.witness for change in changes)):
        verdicts = replayed(before, witness), replayed(after, witness)
        assert verdicts == (witness.before, witness.after), f"false witness: seed {seed} {pair} {witness}"
    if widening := [change for change in changes if change.effect == "widens"]:
        return kind, "proven" if any(change.proven for change in widening) else "unproven"
    for was, now in zip(every_call(before), every_call(after), strict=True) if old != new else ():
        if (second := decide(after, now)).verdict != "deny":
            first = decide(before, was)
            missed = second.verdict.rank > first.verdict.rank or first.public_only > second.public_only
            missed |= not first.labels <= second.labels
            assert not missed, f"missed widening: seed {seed} {pair} {now}"
    return kind, "safe"


if __name__ == "__main__":
    counts = Counter(map(check, range(int(sys.argv[1]))))
    for kind in KINDS:
        print(f"{kind:20}", *(f"{counts[kind, result]:7} {result}" for result in ("safe", "proven", "unproven")))
