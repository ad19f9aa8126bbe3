"""A support agent's run, which leaves every kind of decision: allowed, denied, asked and approved."""

import json
from pathlib import Path

from governed import Agent, Approval, Ledger, Principal, Runtime, ScriptedModel, ToolCall, tool
from tests.kit import LEDGER, ROOT, cli, write
from tests.ledger.kit import make_key

CUSTOMER, MANAGER = Principal("u-17"), Principal("m-3", {"role": "manager"})
POLICY = {
    "filesystem": {"read": ["notes/**", "customers/**", "archive/**"], "write": ["drafts/**"], "deny": [".env"]},
    "network": {"allow": ["status.example.com"]},
    "tools": {
        "refund": {
            "max_calls": 2,
            "record": ["customer"],
            "arguments": {"amount": {"max": 100, "otherwise": "ask"}, "memo": {"like": "ticket-*"}},
        }
    },
    "approvals": {"by": {"role": "manager"}},
    "labels": {"private": {"paths": ["customers/**"]}},
    "flows": [{"after": "private", "effects": ["network"], "then": "deny"}],
}


@tool
async def refund(customer: str, amount: int, memo: str = "ticket-1") -> str:
    return f"Refunded {amount}."


CALLS = [
    ToolCall("read_file", {"path": "notes/a.md"}),
    ToolCall("read_file", {"path": ".env"}),
    ToolCall("read_file", {"path": "customers/c-9.md"}),
    ToolCall("fetch", {"url": "https://status.example.com/"}),  # denied, so never sent
    ToolCall("refund", {"customer": "c-9", "amount": 20}),
    ToolCall("refund", {"customer": "c-9", "amount": 900}),
    ToolCall("write_file", {"path": "drafts/reply.md", "content": "Sorry."}),
]


def support(calls=CALLS, policy=None, **sections):
    tools = ["read_file", "write_file", "list_directory", "fetch", refund]
    return Agent("support", model=ScriptedModel([*calls, "Done."]), tools=tools, policy=policy or POLICY | sections)


def serve(agent=None, folder=LEDGER, principal=CUSTOMER, **ledger_options):
    """One run, in which a manager approves what is asked."""
    write({"notes/a.md": "Be kind.", "customers/c-9.md": "Lives in Ghent.", "drafts/old.md": ""})
    ledger = Ledger(folder, sync="os", **ledger_options)
    with Runtime(ledger=ledger, approver=lambda request: Approval(True, MANAGER)) as runtime:
        result = runtime.run_sync(agent or support(), "Help", principal=principal)
    assert result.status == "completed", result.reason
    return result.run_id


def first(entries, **fields):
    return next(entry for entry in entries if fields.items() <= entry.items())


def review(agent, reviewer="security", threshold=1, trusted=("security",)):
    """Sign for the agent's manifest, and write the trust file."""
    keys = {name: Path(make_key(name) + ".pub").read_text().strip() for name in trusted}
    write({"trust.yaml": json.dumps({"version": 1, "reviewers": keys, "threshold": threshold})})
    write({"reviewed.json": agent.manifest().to_json()})
    assert cli("manifest", "approve", "none", "reviewed.json", "--key", make_key(reviewer)).exit_code == 0


def table_rows(heading):
    """A table of docs/auditing.md, by the name of the function that does what each row says."""
    table = (ROOT / "docs/auditing.md").read_text("utf-8").split(f"| {heading} ")[1].split("\n\n")[0]
    cells = [line.strip("| ").split(" | ") for line in table.splitlines()[2:]]
    return {title.lower().translate(str.maketrans(" ", "_", ",'")): caught for title, *caught in cells}


def first_check(*arguments):
    """What a command finds first, as those tables write it."""
    done = cli("ledger", *arguments, "--json")
    data = json.loads(done.stdout)
    findings = data.get("findings") or [each for ledger in data["ledgers"] for each in ledger["findings"]]
    left_open = [*data.get("missing", ()), *(each for ledger in data["ledgers"] for each in ledger["open"])]
    assert done.exit_code == (1 if findings else 3 if left_open else 0)
    return findings[0]["check"] if findings else f"{left_open[0]['check']} (3)" if left_open else "missed"
