"""Records what candidate manifests would have decided. Nothing here changes a verdict or takes a count."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import deepcopy
from decimal import Decimal

from msgspec.structs import replace

from governed.agent.definition import CompiledAgent
from governed.errors import LedgerError
from governed.guard.breakdowns import log_breakdown
from governed.guard.scope import RunScope
from governed.guard.stages import Assessment, CallObserver, DecidedCall, FinishedCall, PendingCall, ValidCall
from governed.guard.tally import Tally
from governed.ledger.records import ToolShadowed
from governed.manifest import Manifest
from governed.manifest.manifest import rulebook_of
from governed.policy.arguments import added
from governed.policy.decide import DENY, Decision, decide, not_granted
from governed.policy.gather import gather
from governed.policy.layer import Layer
from governed.policy.path_variables import values_of
from governed.policy.rules import Rules
from governed.policy.verdict import Verdict
from governed.runtime.engine.live import Extension
from governed.runtime.operating.shadow_facts import CannotTell, ShadowFacts
from governed.runtime.state.store import Store
from governed.tools.context import Host


class Shadow(Extension):
    """One candidate, for one run tree. Its tally follows the calls that really ran."""

    def __init__(self, candidate: Manifest, agent: CompiledAgent, store: Store) -> None:
        self._candidate = candidate
        self._agents = {each.manifest.hash: each for each in agent.walk()}
        self._store = store
        self._tally = Tally()

    async def before_run(self, root: RunScope, is_new: bool) -> None:
        self._tally = deepcopy(root.shared.tally)
        root.shared.recorder.store_manifest(self._candidate.hash, self._candidate.to_json)

    def observer(self, scope: RunScope) -> CallObserver:
        facts = ShadowFacts(scope, self._agents[scope.rulebook.hash], self._store, self._candidate.hash)
        return _ShadowedRun(scope, self._candidate, self._tally, facts)


class _ShadowedRun(CallObserver):
    def __init__(self, scope: RunScope, candidate: Manifest, tally: Tally, facts: ShadowFacts) -> None:
        self._scope = scope
        self._hash = candidate.hash
        self._manifest, self._inherited = _in_place_of(scope, candidate)
        self._tally = tally
        self._facts = facts
        self._ungranted: dict[str, Rules] = {}
        self._if_run: dict[str, tuple[Rules, Mapping[str, Decimal], frozenset[str]]] = {}

    def requested(self, call: PendingCall) -> None:
        if not call.rules.granted and (rules := self._rules(call)).granted:
            self._ungranted[call.id] = rules

    async def decided(self, host: Host, call: ValidCall, found: Assessment) -> None:
        if found.facts and found.facts.approved:  # verdicts are compared as they stand before anyone is asked
            return
        rules, enforced = self._rules(call.pending), found.decision.verdict
        try:
            would = await self._decide(host, call, rules, found)
        except LedgerError:
            raise
        except CannotTell as doubt:
            self._record(call.pending.id, rules, enforced, "unknown", doubt.rule, doubt.reason)
        except Exception as error:
            log_breakdown(f"the shadow of the call {call.pending.id}", error)
            self._record(call.pending.id, rules, enforced, "unknown", "error", type(error).__name__)
        else:
            self._record(call.pending.id, rules, enforced, would.verdict, would.rule, would.reason)
        if enforced is Verdict.ALLOW:
            self._count(call.pending.id)

    async def starting(self, call: DecidedCall) -> None:
        self._count(call.id)  # after an approval

    async def finished(self, call: FinishedCall) -> None:
        outcome = call.outcome
        self._if_run.pop(outcome.call_id, None)
        self._tally.take_on(call.labels_met)
        if any(outcome.tool in layer.sources for layer in self._layers()):
            self._tally.trust_result(outcome)
        if rules := self._ungranted.pop(outcome.call_id, None):
            reason = "It is granted there, and its arguments weren't checked here."
            self._record(outcome.call_id, rules, DENY, "unknown", f"skills.{rules.skill}.tools", reason)

    async def _decide(self, host: Host, call: ValidCall, rules: Rules, enforced: Assessment) -> Decision:
        if not rules.granted:
            return not_granted(rules)
        if rules.spec.parameters != call.pending.rules.spec.parameters:
            raise CannotTell(f"tools.{rules.tool}.parameters", "The tool takes other arguments there.")
        shared, shape = self._scope.shared, call.executor.shape
        variables = {name for layer in rules.layers for name in layer.path_variables}
        workspace = shared.workspace.having(values_of(shared.principal, variables)) if variables else shared.workspace
        facts, arguments = gather(rules, call.arguments, workspace, shared.principal, self._tally.sources, shape)
        facts = self._tally.completed(facts, rules)
        facts = replace(facts, repeats_unknown=bool(enforced.facts and enforced.facts.repeats_unknown))
        amounts = {name: added(Decimal(0), facts.values.get(name, ())) for name in rules.totalled}
        path_labels = decide(rules, replace(facts, approved=True)).labels
        self._if_run[call.pending.id] = rules, amounts, rules.tool_labels | path_labels
        if rules.business:
            return await self._facts.decide(host, call, rules, facts, arguments, enforced)
        return decide(rules, facts)

    def _count(self, call: str) -> None:
        if call in self._if_run:
            rules, amounts, labels = self._if_run.pop(call)
            self._tally.count(rules.tool, amounts, labels)

    def _rules(self, call: PendingCall) -> Rules:
        skill, tool = call.rules.skill, call.rules.tool
        if self._manifest is None:
            return Rules(skill, tool, None, (), ())
        return rulebook_of(self._manifest).rules(skill, tool, self._inherited)

    def _layers(self) -> Sequence[Layer]:
        return [*self._inherited, *rulebook_of(self._manifest).all_layers()] if self._manifest else ()

    def _record(self, call: str, rules: Rules, enforced: Verdict, would: str, rule: str, reason: str) -> None:
        scope = self._scope
        record = ToolShadowed(
            manifest=scope.rulebook.hash,
            run=scope.run_id,
            call=call,
            tool=rules.tool,
            shadow=self._hash,
            enforced=enforced,
            would=would,
            rule=rule,
            reason=reason,
        )
        scope.shared.recorder.write(record)


def _in_place_of(scope: RunScope, candidate: Manifest) -> tuple[Manifest | None, tuple[Layer, ...]]:
    """The candidate's agent at this run's place in the tree, if it has one, and the layers above it."""
    if scope.above is None or scope.parent is None:
        return candidate, ()
    parent, inherited = _in_place_of(scope.above, candidate)
    if parent is None:
        return None, ()
    own = rulebook_of(parent).layers(scope.parent.skill, scope.parent.tool)
    return parent.children.get(scope.rulebook.name), inherited + own
