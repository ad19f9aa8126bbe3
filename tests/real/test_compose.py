"""The commands of the Dockerfile and the compose file, run without Docker: volumes are folders, and hosts loopback."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
import yaml

from tests.kit import ROOT, cli
from tests.real.cluster_servers import PASSWORD, Postgres, running
from tests.real.programs import UV, free_port, serving

pytestmark = pytest.mark.real
TOKEN = "visitor-0123456789abcdef"
STEPS = re.findall(r"^([A-Z]+) (.*)", (ROOT / "Dockerfile").read_text(), re.M)
SERVICES = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"]


def build(image):
    """uv stands in for pip. No user is made."""
    subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, image / "venv"], check=True)
    for step, text in STEPS:
        if step == "WORKDIR":
            (folder := image / text.lstrip("/")).mkdir()
        elif step == "COPY":
            *sources, target = text.split()
            for source in (ROOT / each for each in sources):
                if source.is_dir():
                    shutil.copytree(source, folder / target, dirs_exist_ok=True)
                else:
                    shutil.copy(source, folder / target)
        elif text.startswith("pip install"):
            words = shlex.split(text.replace("--no-cache-dir", "--quiet"))
            subprocess.run([UV, *words, "--python", image / "venv/bin/python"], cwd=folder, check=True)


class Compose:
    def __init__(self, work, postgres):
        self.work, self.ports = work, {name: free_port() for name in SERVICES} | {"postgres": postgres.port}

    def volume(self, name):
        (self.work / name).mkdir(exist_ok=True)
        return self.work / name

    def local(self, name, text):
        service = SERVICES[name]
        text = text.replace("${POSTGRES_PASSWORD:?}", PASSWORD).replace("${VISITOR_TOKEN:?}", TOKEN).replace("$$", "$")
        for published in service.get("ports", ()):
            text = re.sub(rf"(--port |127.0.0.1:){published.split(':')[-1]}", rf"\g<1>{self.ports[name]}", text)
        text = re.sub(r"(postgres|witness):\d+", lambda found: f"127.0.0.1:{self.ports[found[1]]}", text)
        root = self.volume(f"root-of-{name}")
        for source, target, *_ in (each.split(":") for each in service["volumes"]):
            if not (link := root / target.lstrip("/")).exists():
                link.parent.mkdir(exist_ok=True)
                link.symlink_to(self.volume(source))
        return re.sub(r"(?<![\w/])/(keys|data)/", rf"{root}/\1/", text).replace("0.0.0.0", "127.0.0.1")

    def command(self, name):
        service = SERVICES[name]
        words = shlex.split(service["command"]) if isinstance(service["command"], str) else service["command"]
        entrypoint = service.get("entrypoint") or json.loads(dict(STEPS)["ENTRYPOINT"])
        return [*entrypoint, *shlex.split(self.local(name, shlex.join(words)))]

    def options(self, name):
        variables = {key: self.local(name, value) for key, value in SERVICES[name].get("environment", {}).items()}
        path = f"{self.work}/image/venv/bin{os.pathsep}{os.defpath}"
        return {"cwd": self.work / "image/app", "env": {"PATH": path, **variables}}


def test_a_run_pauses_on_one_replica_and_ends_on_the_other_a_halt_holds_on_both_and_the_witness_sees_both(work):
    with running(Postgres) as postgres, ExitStack() as stack:
        compose = Compose(work, postgres)
        build(compose.volume("image"))
        postgres.sql(postgres.url("postgres"), f"CREATE DATABASE {SERVICES['postgres']['environment']['POSTGRES_DB']}")
        for _ in range(2):  # as at each `up`
            subprocess.run(compose.command("keys"), check=True, **compose.options("keys"))
        _, *replicas = (
            stack.enter_context(serving(compose.command(name), compose.ports[name], **compose.options(name)))
            for name in ("witness", "replica-1", "replica-2")
        )
        health = json.loads(compose.local("replica-1", dict(STEPS)["HEALTHCHECK"].removeprefix("CMD")))
        subprocess.run(health, check=True, **compose.options("replica-1"))
        one, two = (
            httpx.Client(base_url=f"http://127.0.0.1:{port}", headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60)
            for port in (compose.ports["replica-1"], compose.ports["replica-2"])
        )

        run = one.post("/runs", json={"input": "Swap my kettle"}).json()
        replicas[0].send_signal(signal.SIGTERM)
        assert (run["status"], replicas[0].wait(40)) == ("paused", 0)
        [card] = two.get("/approvals").json()
        two.post(f"/approvals/{card['call']}", json={"approved": True, "arguments_digest": card["arguments_digest"]})
        assert '"status":"completed"' in two.get(f"/runs/{run['run_id']}/stream").text

        name = "replica-1"
        replicas[0] = stack.enter_context(serving(compose.command(name), compose.ports[name], **compose.options(name)))
        halt = "governed halt --reason Drill --by operator --ledger /data/ledger --key /keys/own/signing.key"
        subprocess.run(shlex.split(compose.local(name, halt)), check=True, **compose.options(name))
        time.sleep(1)
        for client in (one, two):
            told = client.post("/runs/stream?calls=true", json={"input": "Again"}).text
            assert told.count("An operator has halted this call") == 5

        for replica in replicas:
            replica.send_signal(signal.SIGTERM)
        assert [replica.wait(40) for replica in replicas] == [0, 0]
        seen = cli("witness", "list", f"http://127.0.0.1:{compose.ports['witness']}").stdout
    keys = [word for key in Path("public").iterdir() for word in ("--key", key)]
    assert cli("ledger", "audit", "ledger-1/ledger", "ledger-2/ledger", *keys).exit_code == 0
    assert len(seen.splitlines()) == 2


def test_the_image_alone_serves_the_shop(work):
    (work / "image").mkdir()
    build(work / "image")
    port = free_port()
    words = [word.replace("/data", str(work)).replace("0.0.0.0", "127.0.0.1") for word in json.loads(STEPS[-1][1])]
    command = [work / "image/venv/bin/governed", *words, "--port", str(port)]
    with serving(command, port, cwd=work / "image/app", env={"VISITOR_TOKEN": TOKEN}):
        assert httpx.get(f"http://127.0.0.1:{port}/ready", timeout=60).json() == {"status": "ok"}
