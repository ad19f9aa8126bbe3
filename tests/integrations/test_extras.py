import subprocess
import sys

import pytest

WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["a2a", "mcp", "starlette", "uvicorn"]))
from governed_cli.top_command import main
main()
"""


@pytest.mark.parametrize(("words", "extra"), [("a2a serve", "a2a"), ("mcp serve", "mcp"), ("serve", "server")])
def test_a_command_names_the_one_extra_that_brings_all_it_needs(words, extra):
    command = [sys.executable, "-c", WITHOUT_EXTRAS, *words.split(), "agent.yaml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and f"needs the `{extra}` extra" in done.stderr
