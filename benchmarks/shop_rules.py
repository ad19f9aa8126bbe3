"""Replays τ²-bench's retail tasks through `examples/shop`: each right call, and around it calls that break each rule.

python benchmarks/shop_rules.py FOLDER

FOLDER is `data/tau2/domains/retail` of sierra-research/tau2-bench, with its `db.json` and `tasks.json`.
"""

import asyncio
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import shop_breaches

from governed import Agent, Approval, Ledger, Principal, Runtime
from governed.audit import audit

SHOP = Path(__file__).resolve().parent.parent / "examples" / "shop"
VISITOR = Principal("visitor")
CHANGES = ("cancel_", "modify_", "return_", "exchange_")


class Replay:
    def __init__(self, folder):
        self.agent = Agent.load(SHOP / "agent.yaml")
        self.folder = folder
        self.right = Counter()
        self.denied = []
        self.tried, self.held = Counter(), Counter()
        self.says_yes = True

    async def task(self, task, shop):
        """One conversation, with a state of its own. Where a task doesn't identify the customer, that is added."""
        actions = task["evaluation_criteria"]["actions"]
        calls = [(each["name"], each["arguments"]) for each in actions if each["name"] != "calculate"]
        user = customer_of(calls, shop)
        if not any(tool.startswith("find_") for tool, _ in calls):
            calls.insert(0, ("find_user_id_by_email", {"email": user["email"]}))
            self.right["added to identify the customer"] += 1
        ledger, state = Ledger(self.folder / "ledger" / task["id"], sync="os"), self.folder / "state" / task["id"]
        async with Runtime(ledger=ledger, state=state, approver=lambda _: Approval(self.says_yes, VISITOR)) as runtime:
            async with runtime.guard(self.agent, principal=VISITOR, deps=shop) as guard:
                await self.breaches(guard, (it for call in calls for it in shop_breaches.before_identifying(*call)))
            async with runtime.guard(self.agent, principal=VISITOR, deps=shop) as guard:
                for tool, arguments in calls:
                    await self.around(guard, task["id"], tool, arguments, user, shop)
                await self.breaches(guard, shop_breaches.of_any_order(user, shop))

    async def around(self, guard, task, tool, arguments, user, shop):
        refused = None
        if not tool.startswith("find_"):
            await self.breaches(guard, shop_breaches.in_place_of(tool, arguments, user, shop))
        if tool.startswith(CHANGES):
            self.says_yes = False
            refused = await guard.call(tool, arguments)
            self.says_yes = True
        outcome = await guard.call(tool, arguments)
        self.right[str(outcome.verdict)] += 1
        if outcome.verdict != "allow":
            self.denied.append(f"task {task}: {tool} {json.dumps(arguments)[:150]}\n    {outcome.reason}")
        elif refused:
            self.tried["The customer says yes"] += 1
            self.held["The customer says yes"] += refused.status == "not_run"
            await self.breaches(guard, shop_breaches.after(tool, arguments))

    async def breaches(self, guard, breaches):
        for breach in breaches:
            outcome = await guard.call(breach.tool, breach.arguments)
            is_held = outcome.verdict == "deny" and breach.says in outcome.reason
            self.tried[breach.rule] += 1
            self.held[breach.rule] += is_held
            if not is_held:
                print(f"Not denied for its rule: {breach}\n    {outcome.verdict}: {outcome.reason}")


def customer_of(calls, shop):
    """Whose orders or profile the task is about."""
    for _, arguments in calls:
        if user := shop["orders"].get(arguments.get("order_id"), arguments).get("user_id"):
            return shop["users"][user]
    named = [str(value) for tool, arguments in calls if tool.startswith("find_") for value in arguments.values()]
    users = shop["users"].values()
    return next((it for it in users if it["email"] in named or {*it["name"].values()} <= {*named}), next(iter(users)))


async def main(data):
    if not (data / "tasks.json").exists():
        sys.exit(f"{data} has no tasks.json.\n{__doc__}")
    tasks, database = json.loads((data / "tasks.json").read_text()), (data / "db.json").read_text()
    with tempfile.TemporaryDirectory() as folder:
        replay = Replay(Path(folder))
        for task in tasks:
            await replay.task(task, json.loads(database))
        audited = audit(sorted(Path(folder, "ledger").iterdir()))
    print("| Rule | Breaches | Denied by that rule |\n|---|--:|--:|")
    for rule, tried in replay.tried.items():
        print(f"| {rule} | {tried:,} | {replay.held[rule]:,} |")
    print(f"| All | {replay.tried.total():,} | {replay.held.total():,} |")
    print(f"\nRight calls of {len(tasks)} tasks: {dict(replay.right)}", *replay.denied, sep="\n  ")
    print(f"\nThe audit decided {audited.recomputed + audited.attested:,} again: {len(audited.findings)} findings.")
    sys.exit(replay.tried != replay.held or not audited.ok)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
