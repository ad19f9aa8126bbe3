"""The paths, URLs and commands that stacks of layers let through, each worked out once however many tools ask."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice

from governed.policy.facts import ACCESS
from governed.policy.layer import Layer
from governed.policy.network import METHODS
from governed.policy.policy_spec import FilesystemSpec, NetworkSpec, PolicySpec
from governed.policy.rules import Rules
from governed.review.automata.machines import Effort
from governed.review.rules.command_gains import command_gains, commands_of
from governed.review.rules.path_gains import path_gains
from governed.review.rules.reach import Gain, Layers, Lists
from governed.review.rules.url_gains import Methods, newly_private, url_gains

KINDS = ("read_path", "write_path", "url", "command")
ANY_METHOD: Methods = (*METHODS, None)
MOST_GAINS = 20  # of one kind. One is enough to fail the gate, and a reviewer is told that there are more.


class Resources:
    def __init__(self) -> None:
        self.effort = Effort()
        self._lists: dict[tuple[str, Layers], Lists] = {}
        self._found: dict[tuple[object, ...], list[Gain]] = {}

    def gains(self, kind: str, old: Layers, new: Layers, methods: Methods = ANY_METHOD) -> list[Gain]:
        """Empty only if the new layers let through nothing of this kind that the old ones didn't."""
        before, after = self._of(kind, old), self._of(kind, new)
        if kind == "url":
            return self._once((kind, before, after, methods), lambda: url_gains(before, after, methods, self.effort))
        if kind == "command":
            return self._once((kind, before, after), lambda: command_gains(before, after, self.effort))
        return self._once((kind, before, after), lambda: path_gains(before, after, ACCESS[kind], self.effort))

    def allowed(self, kind: str, layers: Layers, methods: Methods = ANY_METHOD) -> list[Gain]:
        """Empty only if the layers let through nothing of this kind."""
        return self.gains(kind, (), layers, methods)

    def newly_private(self, old: Layers, new: Layers, methods: Methods = ANY_METHOD) -> list[Gain]:
        before, after = self._of("url", old), self._of("url", new)
        return self._once(
            ("private", before, after, methods), lambda: newly_private(before, after, methods, self.effort)
        )

    def _of(self, kind: str, layers: Layers) -> Lists:
        if (kind, layers) not in self._lists:
            self._lists[kind, layers] = lists_of(kind, layers)
        return self._lists[kind, layers]

    def _once(self, key: tuple[object, ...], search: Callable[[], Iterator[Gain]]) -> list[Gain]:
        if key not in self._found:
            found = list(islice(search(), MOST_GAINS + 1))
            if len(found) > MOST_GAINS:
                section = found[-1].rule.partition(" ")[0]
                found[-1] = Gain(section, f"by more rules of {section}", doubt=f"only the first {MOST_GAINS} are shown")
            self._found[key] = found
        return self._found[key]


def lists_of(kind: str, layers: Layers) -> Lists:
    if kind == "command":
        return commands_of(layers)
    if kind == "url":
        networks = [layer.data.network for layer in layers]
        return Lists.of((each.allow for each in networks), (each.deny for each in networks))
    files = [layer.data.filesystem for layer in layers]
    return Lists.of((each.grants(ACCESS[kind]) for each in files), (each.deny for each in files))


def grants_text(layers: Layers, kind: str) -> str:
    rules = lists_of(kind, layers)
    if not all(rules.grants):
        return "nothing"
    text = ", and only within ".join(_listed(sorted(each)) for each in reversed(rules.grants))
    return f"{text}, except {_listed(sorted(rules.denies))}" if rules.denies else text


def _listed(patterns: list[str], most: int = 12) -> str:
    return ", ".join(patterns[:most]) + (f" and {len(patterns) - most} more" if len(patterns) > most else "")


def layer_granting(kind: str, pattern: str) -> Layer:
    """A layer with this one grant, which says nothing of any other kind."""
    policies = {
        "read_path": PolicySpec(filesystem=FilesystemSpec(read=[pattern])),
        "write_path": PolicySpec(filesystem=FilesystemSpec(write=[pattern])),
        "url": PolicySpec(network=NetworkSpec(allow=[pattern])),
        "command": PolicySpec(commands=[pattern]),
    }
    return Layer("", policies[kind])


def methods_of(rules: Rules) -> Methods:
    """A redirect can change the method, so rules on the method's argument don't shorten this."""
    return METHODS if any("http_method" in kinds for kinds in rules.resources.values()) else (None,)
