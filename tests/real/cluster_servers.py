"""A real PostgreSQL and a real Temporal on loopback, each of which can be killed and started again."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

from tests.real.programs import conda, debian, free_port, serving

PASSWORD = "s3cret/pa55"
ENCODED = "s3cret%2Fpa55"
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


class Postgres:
    def __init__(self, folder, flushes=False):
        """Only its process is ever killed, which loses nothing that wasn't flushed."""
        self._settings = [] if flushes else ["-c", "fsync=off"]
        self.bin, self.port, self._data = conda("postgres", "postgresql=18", "pgvector"), free_port(), folder / "data"
        self._user = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}  # never root
        self._running, self._numbers = ExitStack(), count()
        (folder / "password").write_text(PASSWORD)
        if self._user:
            os.chown(folder, 65534, 65534)
        options = ["--username=app", "--auth=scram-sha-256", f"--pwfile={folder}/password", "--no-sync", "-EUTF8"]
        subprocess.run([self.bin / "initdb", *options, self._data], check=True, cwd="/", **QUIET, **self._user)

    def start(self):
        command = [self.bin / "postgres", "-D", self._data, "-p", str(self.port), "-h", "127.0.0.1", "-k", ""]
        command += self._settings
        self.process = self._running.enter_context(serving(command, self.port, cwd="/", **QUIET, **self._user))
        while subprocess.run([self.bin / "pg_isready", "-qh", "127.0.0.1", "-p", str(self.port)]).returncode:
            assert self.process.poll() is None
            time.sleep(0.05)

    def kill(self):
        """An immediate shutdown, after which it recovers as from a crash."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
        self._running.close()

    def url(self, name):
        return f"postgresql://app:{ENCODED}@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        name = f"db{next(self._numbers)}"
        self.sql(self.url("postgres"), f"CREATE DATABASE {name}")
        return self.url(name)

    def sql(self, url, statement):
        return self._output("psql", "-XAtc", statement, url).strip()

    def dump(self, url):
        return self._output("pg_dump", url)

    def _output(self, program, *arguments):
        return subprocess.run([self.bin / program, *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


class PgBouncer:
    def __init__(self, folder, postgres, mode):
        self.port, self._folder, self._running = free_port(), folder, ExitStack()
        folder.chmod(0o755)
        (folder / "users").write_text(f'"app" "{PASSWORD}"\n')
        settings = {"listen_addr": "127.0.0.1", "listen_port": self.port, "unix_socket_dir": "", "pool_mode": mode}
        settings |= {"auth_type": "scram-sha-256", "auth_file": folder / "users"}
        lines = ["[databases]", f"* = host=127.0.0.1 port={postgres.port}", "[pgbouncer]"]
        (folder / "settings.ini").write_text("\n".join([*lines, *(f"{k} = {v}" for k, v in settings.items())]))

    def start(self):
        command = [debian("/usr/sbin/pgbouncer", "pgbouncer"), self._folder / "settings.ini"]
        user = {"user": 65534} if os.geteuid() == 0 else {}
        self._running.enter_context(serving(command, self.port, **QUIET, **user))

    def kill(self):
        self._running.close()


class Temporal:
    def __init__(self, folder, **limits):
        self._program, self.port = conda("temporal", "temporalio-cli") / "temporal", free_port()
        self.address, self._folder, self._running = f"127.0.0.1:{self.port}", folder, ExitStack()
        self._limits = [f"--dynamic-config-value={name}={value}" for name, value in limits.items()]

    def start(self):
        command = [self._program, "server", "start-dev", "--headless", "--ip=127.0.0.1", f"--port={self.port}"]
        command += [f"--db-filename={self._folder}/temporal.db", *self._limits]
        self.process = self._running.enter_context(
            serving(command, self.port, env={"HOME": str(self._folder)}, **QUIET)
        )
        ask = [self._program, "workflow", "count", "--address", self.address]
        deadline = time.monotonic() + 120
        while subprocess.run(ask, env={"HOME": str(self._folder)}, **QUIET).returncode:
            assert time.monotonic() < deadline, "Temporal didn't start"

    def kill(self):
        self._running.close()


@contextmanager
def running(kind, **options):
    folder = Path(tempfile.mkdtemp(prefix="governed-"))  # pytest's own is closed to the user that PostgreSQL runs as
    try:
        server = kind(folder, **options)
        server.start()
        try:
            yield server
        finally:
            server.kill()
    finally:
        shutil.rmtree(folder)
