"""The adapters' tests again, under the oldest version of each framework that the manual names."""

import subprocess
import sys

import pytest

from tests.kit import ROOT
from tests.real.programs import UV, cached

pytestmark = pytest.mark.real

OLDEST = ["pydantic-ai-slim==1.39.0", "openai-agents==0.11.0", "langchain==1.2.0"]
OLDEST += ["openai==2.26.0", "langgraph==1.0.5", "langgraph-prebuilt==1.0.5"]  # later ones break them
NEEDS_NEWER = ["langchain_injects_what_a_tools_own_schema_leaves_out", "(an_annotation_can_give and OpenAI)"]


def test_the_adapters_work_with_the_oldest_versions():
    def install(folder):
        subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, folder], check=True)
        wanted = [*OLDEST, "jsonschema", "hypothesis", "pytest", "pytest-asyncio", "pytest-timeout"]
        subprocess.run([UV, "pip", "install", "-qp", folder, ROOT, *wanted], check=True)

    command = [
        cached("older-frameworks", install) / "bin/python",
        "-m",
        "pytest",
        "-qm",
        "real",
        "--tb=short",
        "-pno:cacheprovider",
    ]
    command += ["-o", f"pythonpath={ROOT} {ROOT}/cli", "-k", f"not ({' or '.join(NEEDS_NEWER)})"]
    done = subprocess.run([*command, "tests/real/test_frameworks.py"], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-2000:]
