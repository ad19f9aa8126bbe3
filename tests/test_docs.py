"""Each page's `python` blocks run, in order, as one script. A block with a `title` is first written to that file."""

import re
import runpy
import subprocess
import sys

import pytest

from tests.kit import ROOT, write

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```', re.M | re.S)
RUNNER = """
import ast, asyncio, sys
done = eval(compile(sys.stdin.read(), "page", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT))
done and asyncio.run(done)
"""


@pytest.mark.parametrize("page", [page for page in PAGES if "```python\n" in page.read_text()], ids=lambda p: p.name)
def test_the_examples_of_a_page_run(page):
    blocks = BLOCK.findall(page.read_text())
    write({title: text for _, title, text in blocks if title})
    script = "\n".join(text for language, title, text in blocks if language == "python" and not title)
    done = subprocess.run([sys.executable, "-c", RUNNER], input=script, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_every_link_leads_to_a_file():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text())]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_every_test_that_a_page_names_exists():
    named = {found for page in PAGES for found in re.findall(r"(tests/[\w/]+\.py)::(\w+)", page.read_text())}
    assert [(file, name) for file, name in named if f"def {name}(" not in (ROOT / file).read_text()] == []


def test_the_reference_is_current_and_explains_every_policy_key_and_type_of_entry():
    pages = runpy.run_path(str(ROOT / "docs/reference/generate.py"))["pages"]()
    stale = [name for name, text in pages.items() if (ROOT / "docs/reference" / name).read_text() != text]
    assert stale == [], "run `make reference`"
    assert re.findall(r"^\| (\S+) .*\|  \|$", pages["policy-keys.md"], re.M) == []
    assert re.findall(r"## (\S+)\n\n\|", pages["entries.md"]) == []
