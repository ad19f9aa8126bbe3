"""`CallFinder`: finds calls, and those that must come before them, for a rehearsal to try."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from decimal import Decimal
from itertools import islice, product
from typing import Any

from governed import limits
from governed.formats.node import DocumentNode
from governed.policy.arguments import USER
from governed.policy.business.business_rules import Clause
from governed.policy.business.supposing import supposed
from governed.policy.conditions.evaluating import EvaluatorMaker
from governed.policy.conditions.json_data import data_of
from governed.policy.conditions.resolving import Condition
from governed.policy.conditions.syntax import Apply, Constant, Name, Node, Select
from governed.policy.conditions.times import Instant
from governed.policy.given import read_given
from governed.policy.rules import Rules
from governed.policy.value_search import replace_at
from governed.policy.verdict import Verdict
from governed.review.automata.alphabet import Unproven
from governed.review.claims.reaches import Reach
from governed.review.claims.rehearsal import Move, Rehearsal, RehearsedRun
from governed.review.diff.tool_calls import call_gains
from governed.review.rules.business_gains import NO_RULES
from governed.review.rules.path_gains import labelled
from governed.review.rules.resources import Resources, lists_of

Goal = Callable[[Rehearsal], bool]  # of its last call

_DEEPEST = 3  # calls that each need another before them
_LABELLERS = 3  # that are tried, of the calls that give one label
_LONGEST_TO_SHORTEN = 12


def equals(node: Node, value: Any) -> Node:
    return Apply("_==_", (node, Constant(value)), 0)


class CallFinder:
    """For one claim. `reaches` are those of all the agents that it binds."""

    def __init__(self, reaches: Sequence[Reach], resources: Resources) -> None:
        self.reaches = reaches
        self.resources = resources
        self._searches_left = limits.CLAIM_SEARCHES
        self._found: dict[tuple[Reach, bool, tuple[Node, ...]], Move | None] = {}

    def breaking(self, reach: Reach, condition: Node, *, unasked: bool = False) -> Move | None:
        """A call of which the condition isn't true. None only if there is none. Raises `Unproven`."""
        rules = reach.unasked if unasked else reach.rules
        stricter = _requiring(rules, [condition])
        return self._gained(reach, stricter, rules, stricter, unasked)

    def meeting(self, reach: Reach, conditions: Sequence[Node] = (), *, unasked: bool = False) -> Move | None:
        """A call of which they are all true. None only if there is none. Raises `Unproven`."""
        if (key := (reach, unasked, tuple(conditions))) not in self._found:
            self._searches_left -= 1
            if self._searches_left < 0:
                raise Unproven(f"the search for calls that break it {limits.over('CLAIM_SEARCHES')}")
            rules = _requiring(reach.unasked if unasked else reach.rules, conditions)
            self._found[key] = self._gained(reach, Rules(rules.skill, rules.tool, None, (), ()), rules, rules, unasked)
        return self._found[key]

    def labelling(self, label: str, near: Reach) -> Iterator[Move]:
        """Calls that may give a run the label, those of that reach's own agent first."""
        for reach in sorted(self.reaches, key=lambda each: each.root is not near.root):
            rules = reach.rules
            if (label in rules.tool_labels or label in dict(rules.path_labels)) and (move := self._any(reach)):
                yield from [move] if label in rules.tool_labels or rules.sandbox else ()
                yield from self.reading(move, label)

    def reading(self, move: Move, label: str) -> Iterator[Move]:
        """The same call, on a path that has the label."""
        rules = move.reach.rules
        patterns = [text for name, paths in rules.path_labels if name == label for text in paths.patterns]
        for name in (name for name, kinds in rules.resources.items() if "read_path" in kinds):
            for path in islice(labelled(patterns, lists_of("read_path", rules.layers), self.resources.effort), 3):
                yield replace(move, arguments=_with_path(move, name, path))

    def played(self, start: Rehearsal, moves: Sequence[Move], goal: Goal) -> Rehearsal | None:
        """These calls in a new run, after those that they need. No call is left that the goal can do without."""
        tried: list[list[Move]] = []
        for depth, choice in product(range(_DEEPEST + 1), range(_LABELLERS)):
            plan = [each for move in moves for each in self._with_needs(move, depth, choice)]
            if plan not in tried and (done := self._play(start, plan, goal)):
                return self._shortened(start, plan, goal, done)
            tried.append(plan)
        return None

    def continued(self, rehearsal: Rehearsal, move: Move) -> Rehearsal | None:
        """In the run that is under way, after the call that starts its agent, if that isn't running."""
        via, last = move.reach.via, rehearsal.last
        if via and not (last and last.run is rehearsal.run and _is_under(last.move.reach, via)):
            entering = self._any(via, _as_principal(via, rehearsal.run.principal or {}))
            if not entering or not (entered := self.continued(rehearsal, entering)):
                return None
            rehearsal = entered
        return rehearsal.after(move)

    def _gained(self, reach: Reach, old: Rules, new: Rules, naming: Rules, unasked: bool) -> Move | None:
        """`naming` are the rules that know each lookup of the witness."""
        doubt = None
        for gain in call_gains(old, new, self.resources, [Verdict.ALLOW] if unasked else [Verdict.ALLOW, Verdict.ASK]):
            if witness := gain.witness:
                given = read_given(DocumentNode.of(witness.given, "given"))
                known = supposed(naming.business or NO_RULES, given, None, None, 0)
                return Move(reach, witness.arguments, witness.given, known.looked_up, known.failed)
            doubt = gain.doubt or "no such call was found, and none is ruled out"
        if doubt:
            raise Unproven(f"for {reach}, {doubt}")
        return None

    def _any(self, reach: Reach, conditions: Sequence[Node] = ()) -> Move | None:
        with suppress(Unproven):
            return self.meeting(reach, conditions)
        return None

    def _with_needs(self, move: Move, depth: int, choice: int) -> list[Move]:
        if depth == 0:
            return [move]
        needs = self._needs(move, choice)
        return [*(each for need in needs for each in self._with_needs(need, depth - 1, choice)), move]

    def _needs(self, move: Move, choice: int) -> Iterator[Move]:
        """A call for each earlier call, trusted result and label that was supposed."""
        given = move.given
        wanted = [(tool, call) for tool, calls in given.get("earlier", {}).items() for call in calls]
        for source, texts in given.get("from", {}).items():
            wanted += [] if source == USER else [(source, {"result": " ".join(map(str, texts))})]
        for tool, call in wanted:
            call = call if isinstance(call, dict) else {}
            for reach in (it for it in self.reaches if it.root is move.reach.root and it.rules.tool == tool):
                conditions = [*_pinned("args", call.get("args")), *_as_principal(reach, given.get("principal", {}))]
                if found := self._any(reach, conditions):
                    yield replace(found, result=call.get("result"))
                    break
        for label in given.get("labels", ()):
            yield from islice(self.labelling(label, move.reach), choice, choice + 1)

    def _play(self, start: Rehearsal, plan: Sequence[Move], goal: Goal) -> Rehearsal | None:
        """Where the agent changes, its run goes on in the same thread."""
        principal = {name: value for move in plan for name, value in move.given.get("principal", {}).items()}
        typed = " ".join(str(text) for move in plan for text in move.given.get("from", {}).get(USER, ()))
        times = [Instant.parse(move.given["now"]).microseconds for move in plan if "now" in move.given]
        now = max([start.run.now, *times[-1:]]) if start.last else [start.run.now, *times][-1]
        rehearsal: Rehearsal | None = start
        for index, move in enumerate(plan):
            if rehearsal and (index == 0 or move.reach.root is not plan[index - 1].reach.root):
                rehearsal = rehearsal.in_run(RehearsedRun(principal or None, typed, now, goes_on=index > 0))
            rehearsal = rehearsal and self.continued(rehearsal, move)
        with suppress(LookupError):
            return rehearsal if rehearsal and goal(rehearsal) else None
        return None

    def _shortened(self, start: Rehearsal, plan: list[Move], goal: Goal, done: Rehearsal) -> Rehearsal:
        for index in range(len(plan) - 1) if len(plan) <= _LONGEST_TO_SHORTEN else ():
            if shorter := self._play(start, fewer := [*plan[:index], *plan[index + 1 :]], goal):
                return self._shortened(start, fewer, goal, shorter)
        return done


def _requiring(rules: Rules, conditions: Sequence[Node]) -> Rules:
    if not conditions:
        return rules
    made = (Condition("what is sought", tree, EvaluatorMaker().make(tree)) for tree in conditions)
    clauses = [Clause(rules.layers[0], "claim", each, None, Verdict.DENY) for each in made]
    stricter, business = copy(rules), rules.business or NO_RULES
    stricter.business = replace(business, clauses=[*business.clauses, *clauses])
    return stricter


def _pinned(root: str, values: object) -> list[Node]:
    """That each plain value is as it stands here."""
    data = data_of(values) if isinstance(values, dict) else {}
    plain = {name: value for name, value in data.items() if isinstance(value, str | int | Decimal)}
    return [equals(Select(Name(root, 0), name, 0), value) for name, value in plain.items()]


def _as_principal(reach: Reach, principal: Mapping[str, Any]) -> list[Node]:
    """That a call of this reach is one which that principal may make."""
    rules = reach.rules
    tied = {each.argument: principal.get(each.constraint.data.equals_principal or "") for each in rules.arguments}
    is_read = rules.business and "principal" in rules.business.roots
    return [*_pinned("args", tied), *_pinned("principal", dict(principal) if is_read else None)]


def _with_path(move: Move, name: str, path: str) -> Any:
    return replace_at(move.reach.rules.shape, move.arguments, name, lambda _: path)


def _is_under(reach: Reach | None, via: Reach) -> bool:
    return reach is not None and (reach is via or _is_under(reach.via, via))
