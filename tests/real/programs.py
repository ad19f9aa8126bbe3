"""Installs and starts the real programs that tests run against. What can't be installed fails; nothing is skipped."""

import fcntl
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

CACHE = Path(os.environ.get("GOVERNED_TEST_CACHE", "/var/tmp/governed-tests"))
UV = Path(sys.executable).parent / "uv"


def cached(name, make):
    """A folder that `make(folder)` has filled, once for all test runs."""
    CACHE.mkdir(parents=True, exist_ok=True)
    folder, done = CACHE / name, CACHE / f"{name}.done"
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists():
            shutil.rmtree(folder, ignore_errors=True)
            make(folder)
            done.touch()
    return folder


def conda(name, *packages):
    """The `bin` folder of an environment with these packages from conda-forge."""
    assert shutil.which("micromamba"), "these tests need micromamba on the PATH"
    command = ["micromamba", "create", "--quiet", "--yes", "--override-channels", "--channel", "conda-forge"]
    return cached(name, lambda folder: subprocess.run([*command, "--prefix", folder, *packages], check=True)) / "bin"


def npm(name, *packages):
    """The path of Node.js 22, and a `node_modules` folder with these packages."""
    programs = conda("node-22", "nodejs=22")
    environment = {**os.environ, "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    command = [programs / "npm", "install", "--silent", "--no-audit", "--no-fund", "--ignore-scripts", *packages]
    folder = cached(name, lambda folder: subprocess.run([*command, "--prefix", folder], env=environment, check=True))
    return programs / "node", folder / "node_modules"


def debian(program, *packages):
    """The path of a program, which is installed with apt if it is missing."""
    if found := shutil.which(program):
        return found
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "apt.lock", "w") as lock:  # apt doesn't wait for another of its kind
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not shutil.which(program):
            apt = [*([] if os.geteuid() == 0 else ["sudo"]), "apt-get"]
            subprocess.run([*apt, "update", "-qq"], check=True)
            subprocess.run([*apt, "install", "-qqy", "--no-install-recommends", *packages], check=True)
    return shutil.which(program)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(command, port, **options):
    """Start a server, wait until it listens on the loopback port, and end its process group afterwards."""
    process = subprocess.Popen(command, start_new_session=True, **{"stdin": subprocess.DEVNULL, **options})
    try:
        deadline = time.monotonic() + 120
        while not _listens(port):
            assert process.poll() is None and time.monotonic() < deadline, f"{command[0]} didn't start"
            time.sleep(0.05)
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
