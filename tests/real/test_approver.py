"""The approver's page in headless Chromium, served alone and mounted in FastAPI."""

import pytest

from governed import Principal, Runtime, ToolCall
from governed.integrations.server import Access, create_app
from tests.integrations.kit import ASKING, PEOPLE, access, caller, hosted, support, token, until
from tests.kit import entries
from tests.real.programs import debian

pytestmark = pytest.mark.real
MARKUP = "<img src=x onerror=document.title=1>"


@pytest.fixture
async def page():
    from playwright.async_api import async_playwright

    errors = []
    async with async_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"]
        browser = await playwright.chromium.launch(executable_path=debian("chromium", "chromium"), args=offline)
        page = await browser.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "401" in message.text or errors.append(message.text))
        yield page
    assert errors == []


async def sign_in(page, secret):
    await page.get_by_label("Your token").fill(secret)
    await page.get_by_role("button", name="Sign in").click()


async def test_an_approver_sees_the_exact_call_and_approves_one_and_rejects_another(page):
    agent = support(ASKING, ToolCall("refund", {"amount": 2**53 + 1, "note": f"{MARKUP}\u202e\n"}))
    async with Runtime() as runtime, hosted(create_app(agent, runtime, access())) as url, caller(url, "ana") as ana:
        await ana.post("/runs", json={"input": "Go"})
        await page.goto(url)
        await sign_in(page, token("nobody"))
        await page.get_by_text("That token isn't valid").wait_for()
        await sign_in(page, token("mia"))
        await ana.post("/runs", json={"input": "Go"})
        first, second = page.locator("article").nth(0), page.locator("article").nth(1)
        await second.wait_for()
        assert await first.locator("dd").all_inner_texts() == ["9007199254740993", f'"{MARKUP}\\u202e\\n"']
        assert await page.locator("img").count() == 0 and await page.title() == "Approvals"
        await first.get_by_role("button", name="Approve").click()
        await second.get_by_label("Reason").fill("Too much.")
        await second.get_by_role("button", name="Reject").click()
        await second.get_by_text("Rejected by mia: Too much.").wait_for()
        await until(lambda: len(entries("run.finished")) == 4)
        outputs = [run["output"] for run in (await ana.get("/runs")).json()]
    assert outputs == ["Denied: A person rejected this call. Too much.", "Refunded 9007199254740993."]


async def test_mounted_in_fastapi_the_page_uses_the_apps_sign_in_and_a_requester_cannot_approve(page):
    from fastapi import FastAPI

    def authenticate(request):
        return Principal(name, PEOPLE[name]) if (name := request.cookies.get("user")) else None

    async with Runtime() as runtime:
        app = FastAPI()
        app.mount("/agent", create_app(support(ASKING), runtime, Access(authenticate=authenticate)))
        async with hosted(app) as url, caller(url, cookies={"user": "ana"}) as ana:
            await ana.post("/agent/runs", json={"input": "Go"})
            for name in ("ana", "mia"):
                await page.context.add_cookies([{"name": "user", "value": name, "url": url}])
                await page.goto(f"{url}/agent")
                await page.locator("article").wait_for()
                assert await page.get_by_role("button", name="Approve").is_visible() == (name == "mia")
            await page.get_by_role("button", name="Approve").click()
            await until(lambda: entries("tool.finished"))
    assert entries("approval.decided")[0]["approver"] == "mia"
