"""The core's tests on Windows' own Python, under Wine. `tests/portable.txt` lists them."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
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
    # Wine deletes what a link points to. So this pytest must never tidy away the temporary folders of Linux's.
    settings["TMPDIR"] = ""
    command += ["--basetemp=C:/pytest"]
    command += ["-n2", "--timeout=75"]  # there a timeout ends the process, so each test needs a worker to lose

    def run(*tests):
        """A lost worker's children hold the pipe open until Wine's server, which is this prefix's own, is ended."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "errors": "replace"}
        with (
            subprocess.Popen([*command, *tests], cwd=ROOT, env=os.environ | settings, **pipes) as process,
            ThreadPoolExecutor() as pool,
        ):
            process.stdin.close()
            output, status = pool.submit(process.stdout.read), process.wait()
            subprocess.run(["wineserver", "--kill"], env=os.environ | settings)
            return status, output.result()

    status, told = run("@tests/portable.txt")
    # Under Wine about one test in a thousand hangs, each time another. Only those get a second try.
    hung = re.findall(r"crashed while running '(.+)'", told)
    if 0 < len(hung) == len(re.findall("^(?:FAILED|ERROR) ", told, re.M)) <= 7:  # xdist replaces eight workers
        status, told = run(*hung)
    assert status == 0, told[-30_000:]
