"""The tutorial and the guides, as a reader follows them: each command prints what the page shows.

There, `…` is any text. Ids, hashes, keys and times differ from one reader to the next, so each stands for any of its
kind. A run's id that a later command repeats is replaced by the one that was printed.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.kit import ROOT, write
from tests.test_docs import BLOCK

PAGES = [ROOT / "docs/tutorial.md", *sorted(ROOT.glob("docs/guides/*.md"))]
ID = r"\b[0-9a-f]{16}\b"
VARYING = [r"\+[0-9a-f]{8}\+\S+", r"\d{4}-\d\d-\d\d(?:[ T][\d:.]+Z?)?", r"\b[0-9a-f]{8,}\b", r"\b\d+\.\d+s\b"]
GIT_USER = {f"GIT_{who}_{what}": "a@example.com" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}


def steady(text):
    return re.sub("|".join(VARYING), "#", text)


def fits(shown, printed):
    pattern = re.escape(steady(shown)).replace("…\\\n", "…").replace("…", ".*")
    return re.fullmatch(pattern, steady(printed), re.S)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_each_command_prints_what_the_page_shows(page, work):
    (work / "examples").symlink_to(ROOT / "examples")
    environment = os.environ | GIT_USER | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "env": environment}
    ids, commands = {}, 0
    for language, title, text in BLOCK.findall(page.read_text()):
        if title:
            write({title: text})
        for step in re.split(r"^\$ ", text, flags=re.M)[1:] if language == "console" else ():
            command, _, shown = step.partition("\n")
            commands += 1
            if command.startswith("cd "):
                os.chdir(command.removeprefix("cd "))
                continue
            command = re.sub(ID, lambda found, ids=ids: ids[found[0]], command)
            printed = subprocess.run(command, shell=True, text=True, **options).stdout
            assert fits(shown, printed), f"$ {command}\n{printed}"
            ids |= zip(re.findall(ID, shown), re.findall(ID, printed), strict=False)
    assert commands


def test_a_difference_in_what_is_printed_is_noticed():
    shown = "Run 5d0c1e7a9b3f4c28 is paused.\n…\nallow\n"
    assert fits(shown, "Run 0123456789abcdef is paused.\nmore\nlines\nallow\n")
    assert not fits(shown, "Run 0123456789abcdef is paused.\ndeny\n")
