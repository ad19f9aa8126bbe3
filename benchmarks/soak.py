"""20,000 runs through `governed serve`, with pauses, clients that leave, and a restart under load.

python benchmarks/soak.py [RUNS]

Linux only, as it reads /proc. Exits 1 if a run is lost, something grows, or the audit has a finding.
"""

import asyncio
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import httpx

from governed.audit import audit

CLIENTS = 16
TOKENS = {name: f"{name}-0123456789abcdef" for name in ("plain", "leaving", "careful")}
# What has ended is kept for a week, so here a week takes 20 seconds.
GOVERNED = "from governed import limits; limits.KEPT_SECONDS = 20; from governed_cli import main; main()"
TOOL = """
from governed import tool

@tool(idempotent=True)
async def read_note(path: str) -> str:
    return "A note."
"""


def write_agent(model_port):
    model = {"provider": "ollama", "name": "m", "api": "chat", "base_url": f"http://127.0.0.1:{model_port}/1/2"}
    asks = {"that": "principal.id != 'careful'", "otherwise": "ask"}
    policy = {"tools": {"read_note": {"require": [asks]}}, "approvals": {"by": {"role": "lead"}}}
    agent = {"version": 1, "name": "soak", "model": model, "tools": ["notes:read_note"], "policy": policy}
    people = {name: {"token_env": name.upper()} for name in TOKENS}
    people["plain"]["attributes"] = {"role": "lead"}
    Path("notes.py").write_text(TOOL)
    Path("agent.yaml").write_text(json.dumps(agent))
    Path("principals.yaml").write_text(json.dumps({"version": 1, "principals": people}))


class Server:
    def __init__(self):
        self.port = 0
        self.start()

    def start(self):
        words = f"serve agent.yaml --principals principals.yaml --per-minute 1000000 --port {self.port}"
        environment = os.environ | {name.upper(): token for name, token in TOKENS.items()}
        command = [sys.executable, "-c", GOVERNED, *words.split()]
        with open("log", "ab") as log:
            self.process = subprocess.Popen(command, env=environment, stderr=log)
        while not self.port:
            assert self.process.poll() is None, Path("log").read_text()
            time.sleep(0.1)
            self.port = int(Path("log").read_text().strip("/\n").rpartition(":")[2] or 0)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(60) == 0

    def measure(self):
        """Megabytes of memory, descriptors, and megabytes of state."""
        own = Path("/proc", str(self.process.pid))
        memory = int((own / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        state = int(subprocess.run(["du", "-sb", ".governed/state"], capture_output=True).stdout.split()[0])
        return memory / 1e6, len(os.listdir(own / "fd")), state / 1e6


class Client:
    def __init__(self, http, outcomes, seed):
        self.http, self.outcomes, self.random = http, outcomes, random.Random(seed)

    async def one_run(self):
        kind = self.random.choices([self.plain, self.leaving, self.careful], [80, 15, 5])[0]
        self.outcomes[f"{kind.__name__}: {await kind()}"] += 1

    async def ask(self, who, path, body=None):
        """As a load balancer would, it tries again while the server is away."""
        while True:
            try:
                reply = await self.http.request("POST" if body else "GET", path, json=body, headers=bearer(who))
                if reply.status_code != 503:
                    return reply.raise_for_status().json()
            except (httpx.ConnectError, httpx.RemoteProtocolError, httpx.ReadError):
                pass
            await asyncio.sleep(0.1)

    async def plain(self):
        return (await self.ask("plain", "/runs", {"input": "Go"}))["status"]

    async def leaving(self):
        try:
            async with self.http.stream("POST", "/runs/stream", json={"input": "Go"}, headers=bearer("leaving")):
                await asyncio.sleep(self.random.random() * 0.02)
        except httpx.TransportError:
            await asyncio.sleep(0.1)
        return "left"

    async def careful(self):
        run = await self.ask("careful", "/runs", {"input": "Go"})
        card = await self.ask("plain", path := f"/approvals/{run['approvals'][0]}")
        await self.ask("plain", path, {"approved": True, "arguments_digest": card["arguments_digest"]})
        while run["status"] in ("paused", "running"):
            await asyncio.sleep(0.1)
            run = await self.ask("careful", f"/runs/{run['run_id']}")
        return run["status"]


def bearer(who):
    return {"Authorization": f"Bearer {TOKENS[who]}"}


async def soak(server, runs):
    outcomes, samples = Counter(), []
    print("| Runs | Seconds | Memory, MB | Descriptors | State, MB |\n|--:|--:|--:|--:|--:|")
    began = time.monotonic()

    async def share(seed, numbers):
        async with httpx.AsyncClient(base_url=f"http://127.0.0.1:{server.port}", trust_env=False, timeout=60) as http:
            client = Client(http, outcomes, seed)
            for _ in numbers:
                await client.one_run()

    async def restart():
        await asyncio.sleep(1)
        await asyncio.to_thread(server.stop)
        server.start()

    for tenth in range(1, 11):
        numbers = iter(range(runs // 10))
        clients = [share(tenth * 100 + client, numbers) for client in range(CLIENTS)]
        await asyncio.gather(*clients, *([restart()] if tenth == 3 else []))
        await asyncio.sleep(1)
        memory, descriptors, state = sample = server.measure()
        samples.append(sample)
        print(f"| {outcomes.total():,} | {time.monotonic() - began:.0f} | {memory:.0f} | {descriptors} | {state:.1f} |")
    return outcomes, samples


def main(runs):
    command = [sys.executable, Path(__file__).resolve().with_name("model_server.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **pipes) as model, tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_agent(int(model.stdout.readline()))
        server = Server()
        try:
            outcomes, samples = asyncio.run(soak(server, runs))
        finally:
            server.stop()
        audited, journals = audit([".governed/ledger"]), os.listdir(".governed/state/journals")
        log = Counter(Path("log").read_text().splitlines())
    print(f"\n{dict(outcomes)}\nJournals left: {len(journals)}. Findings of the audit: {len(audited.findings)}.")
    print("The server's log:", *(f"  {times} x {line}" for line, times in log.most_common(10)), sep="\n")
    has_grown = any(
        last > middle * 1.1 + slack
        for last, middle, slack in zip(samples[-1], samples[4], (0, CLIENTS, 0), strict=True)
    )
    is_lost = any(not outcome.endswith(("completed", "left")) for outcome in outcomes)
    sys.exit(has_grown or is_lost or bool(journals or audited.findings))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20_000)
