"""The FastAPI shop under uvicorn and in Chromium, and the Django views under Django."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from governed.audit import audit
from tests.kit import LEDGER, ROOT
from tests.real.programs import debian, free_port, serving

pytestmark = pytest.mark.real


def status_of_a1(tenant):
    with closing(sqlite3.connect(f".governed/shops/{tenant}.db")) as database:
        return database.execute("SELECT status FROM orders WHERE id = 'A1'").fetchone()[0]


def test_a_customer_confirms_in_mid_stream_and_touches_only_their_own_order_in_their_own_shop():
    from playwright.sync_api import expect, sync_playwright

    port, errors = free_port(), []
    command = [sys.executable, "-m", "uvicorn", "app:app", "--app-dir", ROOT / "examples/web_shop", "--port", str(port)]
    with serving(command, port) as server, sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"]
        page = playwright.chromium.launch(executable_path=debian("chromium", "chromium"), args=offline).new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(f"http://127.0.0.1:{port}")
        expect.set_options(timeout=30_000)

        def chat(who, told, answer=None):
            page.get_by_label("Signed in as").select_option(who)
            page.get_by_label("Message").fill("<b>Cancel</b> my kettle")
            page.get_by_role("button", name="Send").click()
            if answer:
                expect(page.locator(".question")).to_contain_text('order_id: "A1"')
                page.route("**/agent/**", lambda route: route.abort(), times=1)
                page.get_by_role("button", name=answer).click()
                expect(page.locator(".error")).to_have_text("The connection broke. Try again.")
                page.get_by_role("button", name=answer).click()
            expect(page.locator(".reply")).to_have_text("Is there anything else?")
            expect(page.locator(".call")).to_contain_text(["list_orders: done", told])
            expect(page.locator(".user")).to_have_text("<b>Cancel</b> my kettle")

        chat("otto at north", "That order is someone else's.")
        chat("mina at south", "cancel_order: not done", answer="No")
        chat("mina at north", "cancel_order: done", answer="Confirm")
        chat("mina at north", "The order isn't pending.")
        held = [os.path.realpath(each) for each in Path(f"/proc/{server.pid}/fd").iterdir()]
    assert (status_of_a1("north"), status_of_a1("south"), errors) == ("cancelled", "pending", [])
    assert not [file for file in held if "shops" in file] and audit([LEDGER]).findings == []


def test_django_views_use_the_orm_from_a_tool_and_an_interceptor():
    command = [sys.executable, "-m", "tests.real.django_site"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "examples")])}
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    assert json.loads(done.stdout) == {
        "otto": "Denied: That order is someone else's.",
        "otto confirms": 404,
        "before": "pending",
        "mina": "Cancelled.",
        "after": "cancelled",
    }
    assert audit([LEDGER]).findings == []
