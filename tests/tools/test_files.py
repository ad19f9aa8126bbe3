import os
import sys
from pathlib import Path

import pytest

from governed import Agent, Runtime
from governed.guard.execution import Execution
from tests.kit import call, entries, write

POLICY = {"filesystem": {"read": ["**"], "write": ["out/**"], "deny": ["private/**", "*.pem"]}}


async def use(tool, **arguments):
    return await call(tool, arguments, policy=POLICY)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
async def test_text_reads_the_same_in_any_encoding_and_an_edit_keeps_all_else(encoding):
    Path("out").mkdir()
    Path("out/a").write_bytes("café\r\none\r\ntwo\r\n".encode(encoding))
    assert (await use("read_file", path="out/a")).output == "café\r\none\r\ntwo\r\n"
    assert (await use("edit_file", path="out/a", old="one\ntwo", new="1\n2")).ok
    assert Path("out/a").read_bytes() == "café\r\n1\r\n2\r\n".encode(encoding)


async def test_writing_makes_folders_and_an_ambiguous_edit_changes_nothing():
    assert (await use("write_file", path="out/a/b", content="a long line, a")).ok
    assert "occurs 2 times" in (await use("edit_file", path="out/a/b", old="a", new="b")).text
    assert Path("out/a/b").read_text() == "a long line, a"
    await use("write_file", path="out/a/b", content="short")
    assert Path("out/a/b").read_text() == "short"


async def test_editing_needs_both_grants():
    write({"out/a": "x"})
    outcome = await call("edit_file", {"path": "out/a", "old": "x", "new": ""}, policy={"filesystem": {"write": "**"}})
    assert outcome.rule == "filesystem.read"


async def test_listing_and_searching_show_nothing_that_is_denied():
    write({"a.md": "needle", "sub/b.md": "x\nNEEDLE", "sub/k.pem": "needle", "private/c.md": "needle"})
    os.symlink("private/c.md", "link")
    assert (await use("list_directory", path=".")).output == "a.md\nsub/"
    assert (await use("search_files", path=".", text="needle")).output == "a.md:1: needle\nsub/b.md:2: NEEDLE"


async def test_a_search_takes_the_labels_of_what_it_read():
    write({"customers/c": "x"})
    await call("search_files", {"path": ".", "text": "x"}, policy=POLICY | {"labels": {"pii": {"paths": "customers/"}}})
    assert entries("tool.finished")[0]["labels"] == ["pii"]


async def test_one_denied_path_denies_the_whole_call():
    assert (await use("create_directories", paths=["out/a", "etc/b"])).verdict == "deny"
    assert not Path("out").exists()


async def test_making_folders_reports_each_and_is_harmless_to_repeat():
    write({"out/f": "kept"})
    for first_word in ("Made", "Already"):
        made, refused = (await use("create_directories", paths=["out/a", "out/f"])).output.splitlines()
        assert made.startswith(first_word) and refused.startswith('Not made: "out/f"')
    assert Path("out/a").is_dir() and Path("out/f").read_text() == "kept"


async def test_what_is_no_text_file_is_an_error_and_never_a_hang():
    os.mkfifo("pipe")
    Path("image").write_bytes(b"\x89PNG\0\0\1")
    texts = [(await use("read_file", path=path)).text for path in ("pipe", "image", ".", "missing")]
    for text, cause in zip(texts, ["regular file", "text file", "folder", "No such file"], strict=True):
        assert text.startswith("Error") and cause in text


@pytest.mark.parametrize(("swapped", "target"), [("out/sub/a", "private/a"), ("out/sub", "private")])
@pytest.mark.parametrize(("tool", "more"), [("read_file", {}), ("write_file", {"content": "changed"})])
async def test_a_link_that_appears_after_the_decision_is_not_followed(swapped, target, tool, more, work, monkeypatch):
    write({"out/sub/a": "public", "private/a": "secret"})
    run = Execution.run

    async def swap_first(self, host):
        os.rename(swapped, "moved")
        os.symlink(work / target, swapped)
        return await run(self, host)

    monkeypatch.setattr(Execution, "run", swap_first)
    async with Runtime() as runtime, runtime.guard(Agent("a", tools=[tool], policy=POLICY)) as guard:
        outcome = await guard.call(tool, {"path": "out/sub/a", **more})
    assert (outcome.verdict, outcome.status, Path("private/a").read_text()) == ("allow", "error", "secret")


async def test_an_edit_never_puts_two_encodings_in_one_file():
    Path("out").mkdir()
    Path("out/a").write_bytes(before := "café one".encode("cp1252"))
    assert "isn't UTF-8" in (await use("edit_file", path="out/a", old="one", new="thé")).text
    assert Path("out/a").read_bytes() == before


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
@pytest.mark.parametrize(("tool", "arguments"), [("list_directory", {}), ("search_files", {"text": "x"})])
async def test_a_name_that_is_not_utf8_is_said_to_be_left_out(tool, arguments):
    write({"out/a": "x"})
    Path(os.fsdecode(b"out/caf\xe9")).write_text("x")
    assert "[1 left out, for a name that isn't UTF-8" in (await use(tool, path="out", **arguments)).output


async def test_a_path_with_a_slash_in_front_is_pointed_to_the_granted_one():
    outcome = await call("read_file", {"path": "/notes/a.md"}, policy={"filesystem": {"read": ["notes/**"]}})
    assert outcome.verdict == "deny" and 'did you mean "notes/a.md"?' in outcome.text and "add" not in outcome.advice
