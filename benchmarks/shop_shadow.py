"""Runs τ²-bench's retail tasks through `examples/shop` beside a stricter shadow, and lists where the two differ.

python benchmarks/shop_shadow.py FOLDER

FOLDER is as for `shop_rules.py`.
"""

import asyncio
import json
import logging
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from shop_rules import SHOP, VISITOR, customer_of

from governed import Agent, Approval, Ledger, Runtime

GOVERNED = [sys.executable, "-m", "governed_cli"]
STRICTER = {
    "version": 1,
    "lookups": {"placed": {"tool": "get_order_details", "parameters": ["order_id"]}},
    "tools": {
        "return_delivered_order_items": {
            "require": [{"that": "size(args.item_ids) <= 3", "say": "Return at most three items at once."}]
        },
        "cancel_pending_order": {
            "require": [
                {"that": "placed(args.order_id).payment_history[0].amount <= 3000", "say": "Staff cancel large orders."}
            ]
        },
    },
}


def candidate_in(folder):
    shutil.copytree(SHOP, folder)
    (folder / "stricter.yaml").write_text(json.dumps(STRICTER))
    file = folder / "agent.yaml"
    file.write_text(file.read_text().replace("policy: policy.yaml", "policy: [policy.yaml, stricter.yaml]"))
    subprocess.run([*GOVERNED, "manifest", "generate", file, "-o", folder / "manifest.json"], check=True)
    return folder / "manifest.json"


async def main(data, folder):
    agent, database = Agent.load(SHOP / "agent.yaml"), (data / "db.json").read_text()
    options = {"shadow": candidate_in(folder / "candidate"), "approver": lambda _: Approval(True, VISITOR)}
    for task in json.loads((data / "tasks.json").read_text()):
        shop = json.loads(database)
        calls = [(each["name"], each["arguments"]) for each in task["evaluation_criteria"]["actions"]]
        ledger = Ledger(folder / "ledger", sync="os")
        async with (
            Runtime(ledger=ledger, state=folder / "state" / task["id"], **options) as runtime,
            runtime.guard(agent, principal=VISITOR, deps=shop) as guard,
        ):
            await guard.call("find_user_id_by_email", {"email": customer_of(calls, shop)["email"]})
            for tool, arguments in calls:
                await guard.call(tool, arguments)
    subprocess.run([*GOVERNED, "ledger", "show", folder / "ledger", "--shadow"], check=True)


if __name__ == "__main__":
    logging.getLogger("governed").setLevel(logging.CRITICAL)  # some tasks name orders that don't exist
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(Path(sys.argv[1]), Path(temporary)))
