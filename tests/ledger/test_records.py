"""Records are the one definition of an entry: what they write is what is documented, and what releases wrote."""

import re
import subprocess
import sys
from typing import get_args

from governed import Agent, Ledger, Principal, Runtime
from governed.ledger.records import Record, as_json, record_of, type_of
from governed.ledger.segments import lines, segments
from tests.kit import ROOT, entries


def test_a_released_entry_is_written_again_byte_for_byte():
    folders = {segment.parent for segment in ROOT.glob("tests/compatibility/**/000000000000.jsonl")}
    assert folders
    for folder in folders:
        stored = [line for segment in segments(folder) for _, line in lines(segment)]
        for line, entry in zip(stored, Ledger(folder).entries(), strict=True):
            fields = line[line.index(b'"type":') : line.rindex(b',"mac":' if "mac" in entry else b',"hash":')]
            assert as_json(record_of(entry)) == b"{%b}" % fields


def test_the_format_describes_every_type_of_entry():
    page = (ROOT / "docs/ledger-format.md").read_text().partition("## The tree and checkpoints")[0]
    described = set(re.findall(r"`([a-z]+\.[a-z]+)`(?=(?:, `[a-z.]+`)? \|)", page))
    assert described == set(map(type_of, get_args(Record)))


async def test_a_name_that_no_tool_has_is_recorded_with_no_enforcement():
    async with Runtime() as runtime, runtime.guard(Agent("a", tools=["read_file"])) as guard:
        await guard.call("invented")
    assert entries("tool.decided")[0]["enforcement"] is None


async def test_an_id_of_a_subclass_of_str_is_recorded_as_text():
    class UserId(str):
        pass

    async with Runtime() as runtime, runtime.guard(Agent("a", tools=["read_file"]), principal=Principal(UserId("ana"))):
        pass
    assert entries("run.started")[0]["principal"] == "ana"


def test_the_verifier_does_not_load_the_records():
    script = "import sys; from governed.ledger import verify; print('msgspec' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False\n"
