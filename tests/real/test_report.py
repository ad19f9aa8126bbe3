"""The report in headless Chromium."""

import re
import shutil
import subprocess

import pytest

from governed import Principal, ToolCall
from governed.audit.report import markup
from tests.audit.kit import first, review, serve, support
from tests.audit.month import ANCHORS, HOSTS, shared_month
from tests.kit import cli, entries, governed
from tests.ledger.kit import KEY, PUBLIC, fill, make_key, rechain
from tests.ledger.vouchers import WITNESS_KEY, witness
from tests.real.programs import debian

pytestmark = pytest.mark.real
MARKUP = '</script><img src=x onerror="document.title=1">$style\t'


@pytest.fixture
def opened(work):
    """Opens the report. Afterwards, the page must have asked for nothing but itself, and logged no error."""
    from playwright.sync_api import sync_playwright

    address, noise = (work / "report.html").as_uri(), []
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-quic"]
        page = playwright.chromium.launch(executable_path=debian("chromium", "chromium"), args=offline).new_page()
        page.on("request", lambda request: request.url.startswith((address, "blob:")) or noise.append(request.url))
        page.on("console", lambda message: noise.append(message.text))
        page.on("pageerror", lambda error: noise.append(error))

        def open_report(*options, exit_code=0):
            assert cli("ledger", "report", *options).exit_code == exit_code
            page.goto(address)
            page.wait_for_selector("#found[aria-busy=false]")
            return page

        yield open_report
    assert noise == []


@pytest.fixture
def month(tmp_path_factory, work):
    month = shared_month(tmp_path_factory)
    shutil.copytree(month.folder, work, dirs_exist_ok=True)
    return month


def section(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True)).inner_text()


def find(page, table="calls", verdict=None, **fields):
    """Fills in the filters, and gives how many rows match."""
    page.select_option("[name=table]", table)
    if verdict:
        page.select_option("[name=verdict]", verdict)
    for name in ("person", "tool", "from", "to", "words"):
        if page.is_enabled(f"[name={name}]"):
            page.fill(f"[name={name}]", fields.get(name, ""))
    page.wait_for_selector("#found[aria-busy=false]")
    return int(page.inner_text(".count").split()[0].replace(",", ""))


def printed(page):
    page.pdf(path="report.pdf", prefer_css_page_size=True)
    return subprocess.run(
        [debian("pdftotext", "poppler-utils"), "report.pdf", "-"], capture_output=True, text=True
    ).stdout


def test_the_result_comes_first_and_each_question_has_its_answer(opened):
    review(support())
    serve(key=make_key())
    page, last = opened("--key", PUBLIC, "--trust", "trust.yaml"), entries()[-1]["time"][:19].replace("T", " ")
    assert page.inner_text("h1") == f"Signed by the operator up to {last} UTC"
    assert {bar.get_attribute("class") for bar in page.locator("svg rect").all()} == {"allow", "ask", "deny"}
    assert "read_file\tfilesystem.deny .env\t1" in section(page, "Denials")
    assert all(
        words in section(page, "Approvals") for words in ("amount=900 customer=c-9", "approved by m-3 (principal)")
    )
    assert "drafts/\tfile\tprivate\t1" in section(page, "Where data went")
    allowed = ["write drafts/**", "at most 2 calls", "reviewed before use", "security, at 20", f"to {last}"]
    assert all(words in section(page, "Manifests") for words in (support().manifest().hash, *allowed))


def test_with_no_key_a_ledger_that_was_cut_short_gets_no_green_headline(opened):
    serve()
    whole = len(entries())
    serve()
    rechain(entries()[:whole])
    page = opened()
    assert page.inner_text("h1") == "Consistent, but no signature was checked"
    assert page.get_attribute("header", "class") == "partial" and page.inner_text("header").count("not checked") == 4


def test_only_a_report_with_every_check_says_that_every_check_passed(opened):
    review(support())
    with witness() as server:
        serve(key=KEY, witnesses=[server.url])
        cli("witness", "list", server.url, "-o", "seen")
    given = ["--key", PUBLIC, "--witness-key", WITNESS_KEY, "--witnessed", "seen"]
    assert opened(*given).inner_text("h1").startswith("Vouched for by a third party up to 20")
    assert opened(*given, "--trust", "trust.yaml").inner_text("h1").startswith("Every check passed, up to 20")


def test_the_filters_find_the_right_rows_of_a_month(month, opened):
    def truly(test):
        return sum(map(bool, map(test, month.calls)))

    page = opened(*HOSTS, *ANCHORS)
    assert "put to a person\n250" in page.inner_text(".figures") and "answered\n11" in page.inner_text(".figures")
    assert "tool refund\tIncident 7\t2026-03-24 11:00" in section(page, "Halts")
    assert find(page, words="ana 2026-03-12") == truly(lambda it: (it.principal, it.day) == ("ana", 12)) == 12
    assert find(page, words="u-1") == find(page, person="u-1") == truly(lambda it: it.principal == "u-1")
    assert find(page, words="u-1*") == truly(lambda it: it.principal in ("u-1", "u-17"))
    assert find(page, words="mia refund") == truly(lambda it: (it.by, it.answer) == ("mia", "approved"))
    week = {"from": "2026-03-09", "to": "2026-03-15"}
    assert find(page, verdict="deny", person="ZOË", tool="read_file", **week) == 2
    assert find(page, "approvals", "unanswered") == 11
    page.click("#found th button:text('Asked')")
    page.wait_for_selector("#found th[aria-sort=ascending]")
    assert "o-1-0" in page.inner_text("#found tbody tr")
    page.click("#found button.run")
    page.wait_for_selector("#timeline td:text-is('run.resumed')")
    assert month.calls[0].run in page.inner_text("dialog h2")
    ledgers = set(page.locator("#timeline td:nth-child(3)").all_inner_texts())
    assert ledgers == {entries(folder=host)[0]["origin"] for host in HOSTS}


def test_find_is_printed_only_once_it_is_used(opened):
    serve()
    page = opened()
    assert "calls match" not in printed(page) and "Person" not in printed(page)
    find(page, tool="refund")
    assert "2 of 7 calls match" in printed(page) and "Person" not in printed(page)


def test_every_approval_of_a_month_prints_on_a4(month, opened):
    text = printed(opened(*HOSTS, *ANCHORS))
    assert [call.order for call in month.asked if not re.search(rf"{call.order}\b", text)] == []
    assert all(manifest in text.replace("\n", "") for manifest in month.manifests)
    assert "(A4)" in subprocess.run(["pdfinfo", "report.pdf"], capture_output=True, text=True).stdout


def test_a_table_that_is_too_long_says_what_it_leaves_out(month, opened, monkeypatch):
    monkeypatch.setattr(markup, "LISTED", 200)
    page = opened(*HOSTS)
    assert "50 of these 250 are left out here" in printed(page) and find(page, "approvals") == 250


def test_the_search_finds_an_old_run_and_its_timeline_is_whole(opened):
    run = serve(principal=Principal("Zoë"))
    fill(12_000)  # so that the run isn't in the last chunk
    serve()
    page = opened()
    assert find(page, "entries", words="zoë") == 1 and find(page, "runs", person="zoë") == 1
    page.click("#found button.run")
    page.wait_for_selector("#timeline td:text-is('run.finished')")
    numbers = page.locator("#timeline td:nth-child(2)").all_inner_texts()
    assert numbers == [str(entry["seq"]) for entry in entries() if entry.get("run") == run]
    page.keyboard.press("Escape")
    assert find(page, words="no such ( words [ \\") == 0


def test_a_forged_verdict_heads_the_page_and_is_marked_in_its_run(opened):
    serve()
    found = entries()
    first(found, verdict="deny").update(verdict="allow")
    rechain(found)
    page = opened(exit_code=1)
    assert page.inner_text("h1") == "This evidence doesn't hold"
    assert "the manifest gives deny" in section(page, "Findings and notes")
    page.click("#found button.run")
    assert ".env" in page.locator("#timeline tr", has=page.locator("td.differs")).first.inner_text()


def test_text_from_the_ledger_stays_text(opened):
    calls = [ToolCall(MARKUP), ToolCall("refund", {"customer": MARKUP, "amount": 900})]
    serve(support(calls), principal=Principal(MARKUP.strip()))
    governed("halt", "--reason", MARKUP, "--by", MARKUP)
    page = opened()
    page.click("#approvals button.run")
    page.wait_for_selector("#timeline td")
    assert all(MARKUP.strip() in section(page, title) for title in ("Find", "Denials", "Approvals", "Halts"))
    assert MARKUP.strip() in page.inner_text("#timeline")
    assert page.locator("img").count() == 0 and page.title().startswith("Ledger report")
