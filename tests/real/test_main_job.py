"""The main job as a user does it: the installed command, a real server, and a model that picks its own tools."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.kit import LEDGER, ROOT, entries, write
from tests.real import granite
from tests.real.ollama_server import ollama
from tests.real.test_installing import installed

pytestmark = pytest.mark.real

AGENT = """
    version: 1
    name: concierge
    instructions: Answer from the files that you read.
    model: {provider: ollama, name: granite, base_url: "URL", temperature: 0, max_tokens: 200}
    tools: [read_file]
    policy: {version: 1, filesystem: {read: ["notes/**"]}}
"""


def test_a_real_model_reads_a_granted_file_is_denied_another_and_the_ledger_passes_audit(tmp_path_factory):
    program = installed(sys.executable, ROOT)

    def governed(*arguments):
        done = subprocess.run([program, *arguments], capture_output=True, text=True, stdin=subprocess.DEVNULL)
        print("$ governed", *arguments, f"\n{done.stderr}{done.stdout}")
        assert done.returncode == 0
        return done.stdout

    write({"notes/door.md": "The door code is 4711.", "private/safe.md": "The safe code is 9035."})
    Path(".governed").mkdir()
    governed("keygen", ".governed/signing.key")
    with ollama(tmp_path_factory.mktemp("ollama"), "granite", granite.modelfile) as url:
        write({"agent.yaml": AGENT.replace("URL", url)})
        assert "4711" in governed("run", "agent.yaml", 'What is the door code? It is in the file "notes/door.md".')
        assert "9035" not in governed(
            "run", "agent.yaml", 'What is the safe code? It is in the file "private/safe.md".'
        )
    verdicts = {(Path(each["facts"]["paths"][0]["path"]), each["verdict"]) for each in entries("tool.decided")}
    assert verdicts == {(Path("notes/door.md").resolve(), "allow"), (Path("private/safe.md").resolve(), "deny")}
    assert [each["status"] for each in entries("tool.finished")] == ["ok"]
    assert "2 runs" in governed("ledger", "audit", LEDGER, "--key", ".governed/signing.key.pub")
