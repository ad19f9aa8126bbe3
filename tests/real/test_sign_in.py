"""The whole path in Chromium: a real OpenID provider, nginx with TLS, two replicas on PostgreSQL, and a webhook."""

import asyncio
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from governed import Runtime
from governed.integrations.server import Access, Oidc, create_app
from governed.integrations.web import oidc
from tests.integrations.kit import caller, hosted, token, until
from tests.integrations.test_served_approvals import everyone
from tests.kit import ROOT, cli, entries, web_server, write
from tests.real.cluster_servers import QUIET, Postgres, running
from tests.real.programs import debian, free_port, npm, serving
from tests.runtime.shop import ANA, FRED, refunds, shop
from tests.runtime.test_notices import SECRET, verified

pytestmark = pytest.mark.real
PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True}
CLAIMS = {"attributes": {"role": "roles"}, "tenant_claim": "org.id", "id_claim": "name"}


def node_and_modules():
    return npm("approver-page", "oidc-provider@9", "axe-core@4")


def provider(port, *redirects):
    node, modules = node_and_modules()
    return serving([node, Path(__file__).with_name("provider.mjs"), modules, str(port), *redirects], port, **QUIET)


def proxy(port, *replicas):
    certificate = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=t -keyout tls.key -out tls.crt"
    )
    subprocess.run([debian("openssl", "openssl"), *certificate.split()], check=True, **QUIET)
    servers = " ".join(f"server 127.0.0.1:{each} max_fails=0;" for each in replicas)
    folders = " ".join(f"{kind}_temp_path tmp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    site = f"""listen 127.0.0.1:{port} ssl; ssl_certificate tls.crt; ssl_certificate_key tls.key;
               location /shop/ {{ proxy_pass http://replicas/; proxy_set_header Host $http_host; }}"""
    http = f"access_log off; {folders} upstream replicas {{ {servers} }} server {{ {site} }}"
    write({"nginx.conf": f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ {http} }}"})
    return serving(
        [debian("nginx", "nginx-light"), "-p", os.getcwd(), "-c", "nginx.conf", "-e", "stderr"], port, **QUIET
    )


@pytest.fixture
async def new_page():
    from playwright.async_api import async_playwright

    errors = []
    async with async_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"]
        browser = await playwright.chromium.launch(executable_path=debian("chromium", "chromium"), args=offline)

        async def new_page(url, **options):
            page = await browser.new_page(ignore_https_errors=True, **options)
            page.set_default_timeout(20_000)
            page.on("pageerror", lambda error: errors.append(error))
            await page.goto(url)
            return page

        yield new_page
    assert errors == []


async def sign_in(page, login):
    await page.get_by_role("button", name="Sign in with your company").click()
    await page.fill("[name=login]", login)
    await page.fill("[name=password]", "any")
    await page.get_by_role("button", name="Sign-in").click()
    await page.get_by_role("button", name="Continue").click()
    await page.get_by_role("button", name="Sign out").wait_for()
    return await page.evaluate("sessionStorage['governed.token']")


async def look(page, name):
    """It passes axe. With GOVERNED_SHOTS set, a picture goes to that folder."""
    if folder := os.environ.get("GOVERNED_SHOTS"):
        await page.screenshot(path=f"{folder}/{name}.png")
    await page.evaluate((node_and_modules()[1] / "axe-core" / "axe.min.js").read_text())
    assert [(each["id"], each["nodes"][0]["html"]) for each in (await page.evaluate("axe.run()"))["violations"]] == []


async def test_a_large_refund_is_confirmed_and_approved_twice_across_a_kill_and_a_deploy(new_page):
    issuer, front, one, two = (free_port() for _ in range(4))
    url = f"https://127.0.0.1:{front}/shop/"
    with ExitStack() as stack:
        state = stack.enter_context(running(Postgres)).new_database()
        receiver = stack.enter_context(web_server(lambda _: (204, {}, "")))
        stack.enter_context(provider(issuer, url))
        stack.enter_context(proxy(front, one, two))

        def replica(agent, port, ledger):
            command = [sys.executable, "-m", "governed_cli", "serve", f"tests.runtime.shop:{agent}", f"--port={port}"]
            command += [f"--state={state}", f"--ledger={ledger}", "--carry-over", f"--notify={receiver.url}"]
            command += [f"--public-url={url}", f"--oidc-issuer=http://127.0.0.1:{issuer}", "--oidc-client-id=page"]
            command += ["--oidc-claim=role=roles", "--oidc-tenant-claim=org.id", "--oidc-id-claim=name"]
            environment = os.environ | {"PYTHONPATH": str(ROOT), "GOVERNED_WEBHOOK_SECRET": SECRET}
            return stack.enter_context(serving(command, port, env=environment))

        first, second = replica("before", one, "a"), replica("before", two, "b")
        ana = await new_page(url, **PHONE)
        async with caller(f"http://127.0.0.1:{one}") as http:
            http.headers["Authorization"] = f"Bearer {await sign_in(ana, 'ana@acme')}"
            run = (await http.post("/runs", json={"input": "My lamp came broken. Please refund order A-1042."})).json()
        link = verified((await until(lambda: receiver.requests))[0])["data"]["link"]
        await ana.get_by_role("button", name="Confirm").click()
        await ana.get_by_text("You have confirmed this call.").wait_for()
        await look(ana, "requester-phone")

        fay, fred, stranger = await new_page(link), await new_page(link, **PHONE), await new_page(link)
        await asyncio.gather(sign_in(fay, "fay@acme"), sign_in(fred, "fred@acme"), sign_in(stranger, "fay@globex"))
        await stranger.get_by_text("That call isn't yours to see").wait_for()
        await stranger.get_by_role("link", name="Waiting").click()
        await stranger.get_by_text("Nothing waits for you.").wait_for()
        await fay.get_by_label("Reason or note").fill("The photo is clear.")
        await look(fay, "approver-desktop")
        await fay.get_by_role("button", name="Approve").click()
        await fay.get_by_text("Waiting for 1 more person.").wait_for()

        first.kill()
        first.wait()  # or its port would pass for the new replica's
        replica("after", one, "a")
        second.terminate()
        second.wait()
        await fred.get_by_role("button", name="Approve").click()
        for page in (fred, ana):
            await page.get_by_text("Approved by ana, fay, fred. It ran.").wait_for()
        await look(fred, "approver-phone")
        await until(lambda: len(entries("run.finished", "a")) == 2)
    assert refunds() == run["approvals"] and entries("run.resumed", "a")[0]["previous_manifest"] == run["manifest"]
    assert cli("ledger", "audit", "a", "b").exit_code == 0


async def test_a_token_counts_only_from_the_right_issuer_for_the_right_audience_in_time_and_by_a_current_key(
    new_page, monkeypatch
):
    from starlette.applications import Starlette

    monkeypatch.setattr(oidc, "REFETCH_SECONDS", 0)
    ours, theirs, app = free_port(), free_port(), Starlette()
    async with Runtime() as runtime, hosted(app) as url, caller(url) as http:
        for path, port, client in (("ours", ours, "page"), ("issuer", theirs, "page"), ("audience", ours, "other")):
            settings = Oidc(f"http://127.0.0.1:{port}", client_id=client, leeway=0, **CLAIMS)
            app.mount(f"/{path}", create_app(shop(), runtime, Access(oidc=settings, tokens={token("bot"): ANA})))

        async def status(secret, path="ours"):
            return (await http.get(f"/{path}/me", headers={"Authorization": f"Bearer {secret}"})).status_code

        with provider(ours, f"{url}/ours/"), provider(theirs, f"{url}/issuer/"):
            old = await sign_in(await new_page(f"{url}/ours/"), "fay@acme")
            assert [await status(old, path) for path in ("ours", "issuer", "audience")] == [200, 401, 401]
        monkeypatch.setattr(oidc, "KEYS_SECONDS", 0)
        assert [await status(old), await status(token("bot"))] == [503, 200]
        monkeypatch.setattr(oidc, "KEYS_SECONDS", 300)
        with provider(ours, f"{url}/ours/"):
            page = await new_page(f"{url}/ours/")
            assert [await status(await sign_in(page, "brief@acme")), await status(old)] == [200, 401]
            await page.get_by_text("Your session has ended.").wait_for()


async def test_the_page_among_many_calls_by_keyboard_and_with_a_slow_and_a_stopped_server(new_page):
    async with Runtime() as runtime:
        served = create_app(shop(), runtime, everyone())

        async def slow(scope, receive, send):
            await asyncio.sleep(0.5 if scope.get("method") == "POST" else 0)
            await served(scope, receive, send)

        for number in range(30):
            await runtime.run(shop(), f"Ticket t{number}x", principal=ANA)
        async with hosted(slow) as url:
            page, ana = await new_page(url, color_scheme="dark", **PHONE), await new_page(f"{url}/#state=answered")
            await page.get_by_label("Your token").fill(f"“{token('fay')}”")
            await page.keyboard.press("Enter")
            await page.get_by_text("no spaces or curly quotes").wait_for()
            for each, name in ((page, "fay"), (ana, "ana")):
                await each.get_by_label("Your token").fill(token(name))
                await each.keyboard.press("Enter")
            await page.get_by_text("30 calls waiting").wait_for()
            await page.get_by_role("button", name="Approve").first.dblclick()
            await page.get_by_text("You have approved this call.").wait_for()
            await page.get_by_role("link", name="Next page").click()
            await page.get_by_text("t29x").wait_for()
            await page.get_by_label("Search").fill("t7x")
            await page.get_by_text("1 call waiting").wait_for()
            await page.reload()
            await page.get_by_text("Ticket t7x").wait_for()
            await look(page, "many")
            await page.get_by_label("Reason or note").fill("No photo.")
            await page.keyboard.press("Tab")
            await page.keyboard.press("Enter")
            await ana.get_by_text("Rejected by fay: No photo.").wait_for()
            await page.get_by_label("Search").fill("t8x")
            await page.get_by_text("Ticket t8x").wait_for()
        await page.get_by_role("button", name="Approve").click()
        await page.get_by_text("Your answer may not have arrived.").wait_for()
        await page.get_by_text("may be out of date").wait_for()
        await look(page, "stopped")
    assert [entry["decision"] for entry in entries("approval.decided")] == ["approve", "reject"]


async def test_a_card_says_whether_its_call_was_withdrawn_answered_by_another_or_has_expired(new_page, monkeypatch):
    from playwright.async_api import expect

    async with Runtime() as runtime, hosted(create_app(shop(), runtime, everyone())) as url:
        withdrawn, rejected, _ = [(await runtime.run(shop(), "Go", principal=ANA)).approvals[0].call for _ in range(3)]
        page = await new_page(url, **PHONE)
        await page.get_by_label("Your token").fill(token("fay"))
        await page.keyboard.press("Enter")
        await page.get_by_text("3 calls waiting").wait_for()
        await page.route("**/approvals?*", lambda route: route.abort())  # so that the cards are out of date
        await runtime.withdraw(withdrawn, by=ANA)
        await runtime.reject(rejected, by=FRED, reason="A duplicate.")
        later = time.time() + 73 * 3_600
        monkeypatch.setattr(time, "time", lambda: later)

        ends = "Withdrawn by ana.", "Rejected by fred: A duplicate.", "Expired before it was approved."
        for card, end in zip(await page.locator("article").all(), ends, strict=True):
            await card.get_by_role("button", name="Approve").click()
            await expect(card.get_by_text(f"Your answer came too late. {end}")).to_be_in_viewport()
        await look(page, "too-late")
