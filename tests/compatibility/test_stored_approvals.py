"""A call that waits in a stored state is listed and answered over HTTP, and its run goes on by itself."""

import shutil
import time
from pathlib import Path

import pytest

from governed import Agent, Ledger, Manifest, Principal, Runtime
from governed.audit import audit
from governed.integrations.server import Access, create_app
from governed.runtime import Slack
from governed.runtime.notices.receivers import name_of_receiver
from governed.runtime.state import open_store
from tests.integrations.kit import caller, hosted, token, until


def restore(samples, work):
    shutil.copytree(Path(__file__).parent / samples, work, dirs_exist_ok=True)
    [journal] = Path("state/journals").iterdir()
    journal.write_text(journal.read_text().replace('"workspace":"/srv/app"', f'"workspace":"{work}"'))  # it must exist


@pytest.mark.parametrize(
    ("samples", "key", "approver", "ledgers", "approved_by"),
    [
        ("v1", "sample.secret", Principal("mia", {"role": "manager"}), ["archive", "ledger"], "mia"),
        (
            "v2/approvals",
            None,
            Principal("fred", {"role": "finance", "region": "eu"}, "acme"),
            ["ledger"],
            "ana, fay, fred",
        ),
    ],
)
async def test_a_stored_call_runs_once_it_is_approved_after_a_deploy(
    samples, key, approver, ledgers, approved_by, work
):
    restore(samples, work)
    Path("agent.yaml").write_text(Path("agent.yaml").read_text() + "budget: {max_steps: 9}\n")
    access = Access(tokens={token("approver"): approver})
    async with (
        Runtime(ledger=Ledger("ledger", key=key), state="state", carry_over=True) as runtime,
        hosted(create_app(Agent.load("agent.yaml"), runtime, access)) as url,
        caller(url, "approver") as http,
    ):
        [card] = (await http.get("/approvals")).json()
        path = f"/approvals/{card['call']}"
        await http.post(path, json={"approved": True, "arguments_digest": card["arguments_digest"]})

        async def has_run():
            return (await http.get(path)).json()["outcome"] == f"Approved by {approved_by}. It ran."

        await until(has_run)
    assert card["shown"] == {"amount": "900"} and audit(ledgers).findings == []


async def test_a_policy_with_approvers_keeps_its_hash_and_unsent_notices_and_served_results_open(work):
    restore("v2/approvals", work)
    assert Agent.load("agent.yaml").manifest() == Manifest.load("manifest.json")
    store, [journal] = open_store("state"), Path("state/journals").iterdir()
    due = await store.outbox.claim(name_of_receiver(Slack("http://127.0.0.1/sample")), time.time(), 0)
    result = await store.results.of_run(journal.stem)
    await store.aclose()
    assert (due.notice.type, due.notice.data["tenant"], result.status) == ("approval.waiting", "acme", "paused")
