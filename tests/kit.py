"""What tests of any part share."""

import os
import subprocess
import sys
import textwrap
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from click.testing import CliRunner

from governed import Agent, Ledger, Runtime
from governed_cli import main

ROOT = Path(__file__).parent.parent
LEDGER = ".governed/ledger"
VECTORS = Path(os.environ.get("GOVERNED_VECTORS", ROOT.parent / "shared" / "vectors"))


def write(files):
    """Write files, by name, beneath the current folder."""
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")


def entries(kind=None, folder=LEDGER):
    return [entry for entry in Ledger(folder).entries() if kind in (None, entry["type"])]


async def call(tool, arguments=None, *, policy=None, **options):
    """The outcome of one call to one tool, under one policy."""
    agent = Agent("test", tools=[tool], policy=policy)
    async with Runtime() as runtime, runtime.guard(agent, **options) as guard:
        return await guard.call(getattr(tool, "name", tool), arguments)


async def run(agent, input="Go", **options):
    """The result of one run, in a runtime of its own."""
    async with Runtime() as runtime:
        return await runtime.run(agent, input, **options)


def cli(*arguments, input=None):
    """The command, in this process. Has `exit_code`, `stdout` and `stderr`."""
    return CliRunner().invoke(main, [*map(str, arguments)], input=input, catch_exceptions=False)


def governed(*arguments, **options):
    """The command, in a process of its own."""
    command = [sys.executable, "-m", "governed_cli", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **{"stdin": subprocess.DEVNULL, **options})


def vectors(name):
    """Public test data, which isn't part of the project. CONTRIBUTING.md says where to get it."""
    path = VECTORS / name
    if not path.exists():
        pytest.skip(f"no test vectors at {path}")
    return path


@contextmanager
def web_server(respond, tls=None):
    """A loopback server. `respond(request)` returns (status, headers, body). Has `url` and `requests`."""

    class Handler(BaseHTTPRequestHandler):
        def serve(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.requests.append(self)
            status, headers, body = respond(self)
            body = body.encode() if isinstance(body, str) else body
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.url = server.url.replace("http", "https")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def _links_work():
    """Windows asks for a privilege, and Wine only pretends to make one."""
    with TemporaryDirectory() as folder, suppress(OSError):
        os.symlink("a", f"{folder}/link")
        return os.path.islink(f"{folder}/link")
    return False


needs_links = pytest.mark.skipif(not _links_work(), reason="symbolic links can't be made here")


def not_on_windows(reason):
    return pytest.mark.skipif(os.name == "nt", reason=reason)
