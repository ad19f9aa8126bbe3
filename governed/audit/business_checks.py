"""Holds the facts of business rules to the entries that they came from: lookups, earlier calls, counts and the time."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from governed.audit.counts import RecordedCounts
from governed.audit.entry_stream import Placed
from governed.audit.recorded_runs import Fault, RecordedRun, RecordedTree
from governed.ledger.checkpoints import PathName
from governed.ledger.entry import root_of
from governed.ledger.records import LookupDecided, LookupFinished, RunOpening, RunStarted, ToolDecided, ToolEnded
from governed.manifest.manifest import rulebook_of, walk
from governed.policy.business.business_facts import BusinessFacts, BusinessRecord, Judgement, LookupRecord
from governed.policy.decide import decide, decide_connection
from governed.policy.facts import CallFacts
from governed.policy.rules import Rules

_CLOCK_SECONDS = 300  # between the time of a decision and that of its entry


class BusinessAudit:
    """Each check raises `Fault`."""

    def __init__(self, folders: Sequence[Path], payload_key: PathName | None) -> None:
        self.counts = RecordedCounts()
        self._stores = []
        if payload_key is not None:
            from governed.ledger.payloads import Payloads

            self._stores = [Payloads(folder, payload_key) for folder in folders]
        self._payloads = lru_cache(maxsize=64)(self._read_payloads)
        self._allowed: dict[tuple[str, int], str] = {}  # the tool of each lookup under way, by call and number
        self._looked_up: dict[str, list[LookupRecord]] = {}  # by call, since its last decision
        # By root run with business rules: the tool of each call that ended `ok`, ever and since the run last started.
        self._ok: dict[str, dict[str, str]] = {}
        self._ok_lately: dict[str, dict[str, str]] = {}

    def note_start(self, start: RunOpening, tree: RecordedTree) -> None:
        if start.parent is not None:
            return
        layers = (layer for each in walk(tree.runs[start.run].manifest) for layer in rulebook_of(each).all_layers())
        if any(layer.has_business_rules for layer in layers):
            self._ok_lately[start.run] = {}
            if isinstance(start, RunStarted) and (start.attempt or 1) == 1:
                self._ok[start.run] = {}
        if not isinstance(start, RunStarted) and start.attempt:  # another replica's ledger may not be at hand
            self._ok.pop(start.run, None)

    def note_outcome(self, record: ToolEnded, tree: RecordedTree) -> None:
        call, root = tree.calls.get(record.call), root_of(record.run)
        if record.status == "not_run" or record.no_effect:
            self.counts.give_back(record.call)
        if record.status == "ok" and call and call.rules:
            for known in (self._ok, self._ok_lately):
                if root in known:
                    known[root][record.call] = call.rules.tool

    def check_lookup(self, record: LookupDecided | LookupFinished, run: RecordedRun) -> None:
        key = record.call, record.number
        if isinstance(record, LookupFinished):
            if key not in self._allowed:
                raise Fault("outcome", f"a lookup of the call {record.call} has a result, and no decision allowed it")
            found = LookupRecord(self._allowed.pop(key), record.number, record.digest, record.clear)
            self._looked_up.setdefault(record.call, []).append(found)
            return
        if record.hop is None and record.verdict == "allow":
            self._allowed[key] = record.tool
        elif record.hop is None:
            self._looked_up.setdefault(record.call, []).append(LookupRecord(record.tool, record.number))
        rules = _shadow_rules(record.tool, run) if record.shadow else _lookup_rules(record.tool, run)
        facts = CallFacts.from_record(record.facts, run.workspace)
        decision = decide_connection(rules, facts) if record.hop and rules.sandbox else decide(rules, facts)
        if record.verdict != "deny" and decision.verdict != record.verdict:
            raise Fault("verdict", f"a lookup with {record.tool} was allowed, and the manifest says: {decision.reason}")

    def facts_of(self, placed: Placed, record: ToolDecided, run: RecordedRun) -> BusinessFacts | None:
        """All of them if the payload is at hand, and else those in clear."""
        recorded = record.facts.business
        if recorded is None or (rules := run.rulebook.rules(record.skill, record.tool, run.inherited)).business is None:
            return None
        from governed.policy.business.disclosure import facts_in_clear

        in_clear = facts_in_clear(rules.business, rules.recorded, recorded)
        if record.hop is not None:
            return in_clear
        if record.verdict == "allow":
            self.counts.take(placed, record.call, recorded)
        if abs(datetime.fromisoformat(placed.entry["time"]).timestamp() - recorded.now / 1e6) > _CLOCK_SECONDS:
            raise Fault("facts", f"{record.tool} was decided for another time than that of its entry")
        payload = self._payloads(root_of(record.run)).get(recorded.payload_digest or "")
        return _whole_facts(payload, recorded, rules, in_clear) if payload else in_clear

    def check_sources(self, record: ToolDecided) -> None:
        recorded, made = record.facts.business, self._looked_up.pop(record.call, []) if record.hop is None else []
        if recorded is None or record.hop is not None:
            return
        if not all(each in made for each in recorded.lookups):
            raise Fault("facts", f"{record.tool} rests on a looked-up value that its lookup's entries don't have")
        for tool, calls in recorded.earlier.items():
            for call in calls:
                if root_of(call) in self._ok and self._ok[root_of(call)].get(call) != tool:
                    raise Fault("facts", f"{record.tool} rests on the call {call} to {tool}, which didn't end ok")
            for call, name in self._ok_lately.get(root_of(record.run), {}).items():
                if name == tool and call not in calls:
                    raise Fault("facts", f"{record.tool} was decided without the earlier call {call} to {tool}")

    def _read_payloads(self, root: str) -> dict[str, dict[str, Any]]:
        return {digest: payload for store in self._stores for digest, payload in store.read(root)}


def check_judgement(record: ToolDecided, rules: Rules, judgement: Judgement) -> None:
    """The verdict is the recorded one. So must be each clause's result, and each share."""
    recorded = record.facts.business
    if recorded is None or judgement.lacks:
        raise Fault("facts", f"{rules.tool} is recorded without a fact that its rules need")
    for clause, holds in zip(recorded.clauses, judgement.clauses, strict=False):
        if clause.holds != holds:
            raise Fault("facts", f"{clause.rule} is recorded with another result than its facts give")
    if record.verdict != "allow":
        return
    taken = {(it.counter.partition(":")[0], it.within, Decimal(it.amount)) for it in recorded.counts if it.at}
    for share in judgement.shares:
        if (share.window.counter, share.window.seconds, share.amount) not in taken:
            raise Fault("facts", f"{rules.tool} was allowed without taking its share of {share.limit}")
    if any(count.at is None or count.at < recorded.now for count in recorded.counts):
        raise Fault("facts", f"{rules.tool} took a share before it was decided")


def _shadow_rules(tool: str, run: RecordedRun) -> Rules:
    spec = run.rulebook.spec.tools.get(tool)
    if spec is None or not spec.idempotent:
        raise Fault("verdict", f"a shadow looked up with {tool!r:.80}, which is no idempotent tool of the manifest")
    return run.rulebook.lookup_rules(tool, run.inherited)


def _lookup_rules(tool: str, run: RecordedRun) -> Rules:
    """Under the outermost agent that declares it, which has the fewest layers."""
    declarers, each = [], run
    while True:
        declarers += [each] if tool in each.rulebook.lookup_tools else []
        if each.above is None:
            break
        each = each.above
    if not declarers:
        raise Fault("verdict", f"no lookup of the manifest has the tool {tool!r:.80}")
    return declarers[-1].rulebook.lookup_rules(tool, declarers[-1].inherited)


def _whole_facts(
    payload: dict[str, Any], recorded: BusinessRecord, rules: Rules, clear: BusinessFacts
) -> BusinessFacts:
    from governed.policy.business.disclosure import clear_arguments, clear_result, facts_from_text, lookup_digest

    assert rules.business
    facts, salt = facts_from_text(payload["facts"]), bytes.fromhex(payload["salt"])
    results = {
        (lookup_digest(salt, key, result), clear_result(rules.business, key.tool, result))
        for key, result in facts.looked_up.items()
    }
    agrees = (
        results == {(each.digest, each.clear) for each in recorded.lookups if each.digest}
        and clear_arguments(rules.business, rules.recorded, facts.arguments) == recorded.arguments
        and {tool: len(calls) for tool, calls in facts.earlier.items()} == {t: len(c) for t, c in clear.earlier.items()}
    )
    if not agrees:
        raise Fault("facts", f"the sealed facts of {rules.tool} aren't those that its entries describe")
    return replace(facts, now=clear.now, used=clear.used)
