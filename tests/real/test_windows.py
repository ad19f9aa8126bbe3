"""The core's tests on Windows' own Python, under Wine. `tests/portable.txt` lists them."""

import os
import subprocess
from hashlib import sha256

import pytest

from tests.kit import ROOT
from tests.real.programs import UV, cached, debian

pytestmark = pytest.mark.real

# Wine 8 lacks this library, from which Rust's wheels take random bytes. An older function does the same.
FORWARDER = "LIBRARY bcryptprimitives\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n"
TOOLS = ["hypothesis", "jsonschema", "pytest", "pytest-asyncio", "pytest-timeout", "pytest-xdist"]


def install(folder):
    conda = ["micromamba", "create", "-qy", "--override-channels", "-c", "conda-forge", "--platform", "win-64"]
    subprocess.run([*conda, "--prefix", folder, "python=3.11"], check=True)
    pip = [UV, "pip", "install", "-q", "--python-platform", "x86_64-pc-windows-msvc", "--python-version", "3.11"]
    wanted = ["-c", ROOT / "constraints.txt", f"{ROOT}[notices,postgres,server,timestamps]", *TOOLS]
    subprocess.run([*pip, "--target", folder / "Lib/site-packages", *wanted], check=True)
    (folder / "forwarder.def").write_text(FORWARDER)
    linker = debian("x86_64-w64-mingw32-ld", "binutils-mingw-w64-x86-64")
    subprocess.run([linker, "--shared", "-e0", "-o", "bcryptprimitives.dll", "forwarder.def"], cwd=folder, check=True)


def test_the_core_passes_its_tests_on_windows():
    pins = sha256((ROOT / "constraints.txt").read_bytes()).hexdigest()[:8]
    wine, folder = debian("wine", "wine", "wine64"), cached(f"windows-python-{pins}", install)
    settings = {"WINEPREFIX": str(folder / "prefix"), "WINEDEBUG": "-all", "PYTHONPATH": f"Z:{ROOT};Z:{ROOT}/cli"}
    command = [wine, folder / "python.exe", "-m", "pytest", "-q", "--tb=short", "--color=no", "-pno:cacheprovider"]
    command += ["-n2", "--timeout=120"]  # there a timeout ends the process, so each test needs a worker to lose
    options = {"cwd": ROOT, "env": os.environ | settings, "input": "", "capture_output": True, "errors": "replace"}
    done = subprocess.run([*command, "@tests/portable.txt"], **options)
    assert done.returncode == 0, done.stdout[-30_000:] + done.stderr[-2000:]
