"""Compares network rules.

The rules divide all requests into finitely many routes: a method, scheme, host and port that stands for all those that
no rule can tell from it. On each route, what is left to compare is patterns over the URL's path.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from urllib.parse import quote

from governed import limits
from governed.policy.globs import DEEP
from governed.policy.network import Address, UrlRule, is_ip_address
from governed.review.automata.alphabet import Unproven
from governed.review.automata.machines import Effort
from governed.review.automata.patterns import Pattern, Patterns, find
from governed.review.rules.reach import Gain, Lists, fresh

Methods = Sequence[str | None]  # None is a request whose method isn't known
_AMBIGUOUS_PATH = "/a%252e"  # only a grant of the whole host lets it through, and any deny on that host stops it


@dataclass(frozen=True, slots=True)
class _Route:
    method: str | None
    scheme: str
    host: str
    port: int

    def url(self, path: str) -> str:
        return str(Address(self.scheme, self.host, self.port, path))


@dataclass(frozen=True, slots=True, eq=False)
class _Group:
    """The rules of one list that have the same method, scheme, host and port."""

    rule: UrlRule
    patterns: Patterns
    whole: str | None  # the one that covers every path, if any does


def url_gains(old: Lists, new: Lists, methods: Methods, effort: Effort) -> Iterator[Gain]:
    """A new grant or a dropped deny may come more than once."""
    if not all(new.grants):
        return
    suspects = [(before, new.fewest_beyond(before)) for before in old.lost(new)]
    dropped = old.denies - new.denies
    if not suspects and not dropped:
        return
    routes = _Routes(old, new, methods, effort)
    for before, added in (*suspects, (None, dropped)):
        for text in sorted(added):
            deny = before is None
            rule = f"network.{'deny' if deny else 'allow'} {text}"
            cause = f"since {rule} is gone" if deny else f"by {rule}"
            try:
                for route in routes.under(_parsed(text, deny), deny):
                    if (path := _gained_path(text, before, new, route, effort)) is not None:
                        yield Gain(rule, cause, route.url(path), route.method)
                        break
            except Unproven as error:
                yield Gain(rule, cause, doubt=str(error))


def newly_private(old: Lists, new: Lists, methods: Methods, effort: Effort) -> Iterator[Gain]:
    """A host that only a wildcard grants may not resolve to a private address. Granting it by name lifts that."""

    def named(rules: Lists) -> Lists:
        grants = (frozenset(text for text in each if "*" not in _parsed(text, False).host) for each in rules.grants)
        return Lists(tuple(grants), new.denies)

    if any("*" in host for each in old.lost(new) for host in _groups(each, False)):
        yield from url_gains(named(old), named(new), methods, effort)


def _gained_path(text: str, before: frozenset[str] | None, new: Lists, route: _Route, effort: Effort) -> str | None:
    """A path on this route that the rule's coming or going lets through. `before` is None for a dropped deny."""
    deny = before is None
    pattern = Pattern(text, _parsed(text, deny).segments, deny)
    old = [] if before is None else _on(route, before, False)
    grants, denies = [_on(route, each, False) for each in new.grants], _on(route, new.denies, True)
    if not all(grants) or any(group.whole for group in (*old, *denies)):
        return None
    inside = [each[0].patterns if len(each) == 1 else _union(tuple(each)) for each in grants]
    if (names := find(pattern, inside, [group.patterns for group in (*old, *denies)], effort)) is not None:
        return "/" + "/".join(quote(name) for name in names)
    is_whole = all(any(group.whole for group in each) for each in grants)
    if is_whole and not denies and (deny or pattern.segments == (DEEP,)):
        return _AMBIGUOUS_PATH
    # A path that servers read in two ways must match within one group, so regrouping the same paths can widen.
    if any(_may_overlap(*pair) for pair in combinations(old, 2)):
        nearby = (list(group.patterns.along(pattern.stem, beneath=True)) for each in grants for group in each)
        near = [other for patterns in nearby if pattern in patterns for other in patterns]
        excluded = [group.patterns for group in denies]
        if not any(all(find(each, (), [group.patterns, *excluded], effort) is None for each in near) for group in old):
            raise Unproven("it joins paths that rules for different methods or hosts granted apart")
    return None


@lru_cache(maxsize=256)
def _may_overlap(one: _Group, other: _Group) -> bool:
    """Whether each may match one reading of a path. The readings agree up to a name that holds `;` or `%`."""
    if any(";" in name or "%" in name for each in (*one.patterns, *other.patterns) for name in each.stem):
        return True
    return any(True for pattern in one.patterns for _ in other.patterns.along(pattern.stem, beneath=True))


@lru_cache(maxsize=256)
def _union(groups: tuple[_Group, ...]) -> Patterns:
    return Patterns(pattern for group in groups for pattern in group.patterns)


class _Routes:
    def __init__(self, old: Lists, new: Lists, methods: Methods, effort: Effort) -> None:
        self._new = new
        self._methods = methods
        self._effort = effort
        lists = [(each, False) for each in (*old.grants, *new.grants)] + [(old.denies, True), (new.denies, True)]
        hosts = sorted({host for texts, deny in lists for host in _groups(texts, deny)})
        label = fresh({name for host in hosts for name in host.split(".")})
        self._hosts: dict[str, list[str]] = {}  # for each host pattern, one host of each kind that it matches
        for host in sorted(hosts, key=lambda host: "*" not in host):
            example = host.replace("*", label if host != "*" or "*.example" in hosts else f"{label}.example")
            for pattern in _host_patterns(example, True):
                self._hosts.setdefault(pattern, []).append(example)

    def under(self, rule: UrlRule, deny: bool) -> Iterator[_Route]:
        """The routes to which a rule applies, of those that the new rules may grant."""
        granted = _groups(self._new.grants[0], False)
        for host in self._hosts[rule.host]:
            self._effort.spend(1)
            if rule.host not in _host_patterns(host, deny):
                continue
            rules = [group.rule for pattern in _host_patterns(host, False) for group in granted.get(pattern, ())]
            for scheme, port in dict.fromkeys((each.scheme or "", each.port or 0) for each in rules):
                routes = (_Route(method, scheme, host, port) for method in self._methods)
                yield from (route for route in routes if _applies(rule, route, deny))


def _on(route: _Route, texts: frozenset[str], deny: bool) -> list[_Group]:
    groups = _groups(texts, deny)
    hosts = _host_patterns(route.host, deny)
    return [group for host in hosts for group in groups.get(host, ()) if _applies(group.rule, route, deny)]


def _applies(rule: UrlRule, route: _Route, deny: bool) -> bool:
    has_method = rule.method in (None, route.method) or (deny and route.method is None)
    return has_method and rule.scheme in (None, route.scheme) and rule.port in (None, route.port)


@lru_cache(maxsize=1024)
def _host_patterns(host: str, deny: bool) -> tuple[str, ...]:
    if is_ip_address(host):
        return (host, "*") if deny else (host,)
    labels = host.split(".")
    return (host, *(".".join(["*", *labels[start:]]) for start in range(1, len(labels) + 1)))


@lru_cache(maxsize=64)
def _groups(texts: frozenset[str], deny: bool) -> dict[str, list[_Group]]:
    """By host pattern."""
    alike: dict[tuple[object, ...], list[Pattern]] = {}
    for text in sorted(texts):
        rule = _parsed(text, deny)
        alike.setdefault((rule.host, rule.method, rule.scheme, rule.port), []).append(
            Pattern(text, rule.segments, deny)
        )
    groups: dict[str, list[_Group]] = {}
    for patterns in alike.values():
        rule = _parsed(patterns[0].text, deny)
        whole = next((pattern.text for pattern in patterns if pattern.segments == (DEEP,)), None)
        groups.setdefault(rule.host, []).append(_Group(rule, Patterns(patterns), whole))
    return groups


@lru_cache(maxsize=2 * limits.RULES)
def _parsed(text: str, deny: bool) -> UrlRule:
    return UrlRule.parse(text, deny=deny)
