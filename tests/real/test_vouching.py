"""Our ledger with another maker's witness, the example audit from start to end, and the recipe for a log shipper."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from governed.ledger.vouching.cosigning import origin_hash
from tests.audit.kit import serve
from tests.kit import LEDGER, ROOT, cli, entries, write
from tests.ledger.kit import KEY, PUBLIC, fill, make_key
from tests.real.programs import UV, cached, conda, debian, free_port, serving

pytestmark = pytest.mark.real


def install_their_witness(folder):
    subprocess.run(
        [UV, "venv", "--quiet", "--python", conda("python-3.13", "python=3.13") / "python", folder], check=True
    )
    subprocess.run(
        [UV, "pip", "install", "--quiet", "--python", folder / "bin/python", "aics-witness==0.1.0"], check=True
    )


def test_another_makers_witness_cosigns_through_a_change_of_key_and_refuses_a_fork(caplog):
    program, port = cached("aics-witness", install_their_witness) / "bin/aics-witness", free_port()
    url = f"http://127.0.0.1:{port}"

    def theirs(*arguments):
        return subprocess.run([program, *arguments], capture_output=True, text=True, check=True).stdout

    fill(1, key=make_key())
    origin = entries()[0]["origin"]
    write({"theirs.pub": re.search(r"witness.example\+\S+", theirs("init", "--name", "witness.example"))[0]})
    for key in (KEY, make_key("new.key")):
        theirs("add-log", "--origin", origin, "--vkey", Path(f"{key}.pub").read_text().strip())
    with serving([program, "serve", "--listen", f"127.0.0.1:{port}"], port):
        assert '"holds": true' in cli("doctor", "--key", KEY, "--witness", url, "--json").stdout.split('"witness"')[1]
        for count in (1, 37, 300):
            fill(count, key=KEY, witnesses=[url], segment_bytes=9_000)
        shutil.copytree(LEDGER, "fork")
        fill(5, key="new.key", other_keys=PUBLIC, witnesses=[url])
        assert caplog.text == ""
        fill(9, "fork", key=KEY, witnesses=[url])
        Path("last").write_bytes(httpx.get(f"{url}/{origin_hash(origin)}/checkpoint").content)
    given = ["--witness-key", "theirs.pub", "--checkpoint", "last"]
    done = cli("ledger", "verify", "--key", "new.key.pub", *given)
    assert (
        done.exit_code == 0
        and f'"witness.example" vouches for the entries up to seq {len(entries()) - 1}' in done.stdout
    )
    assert "has seen another history" in caplog.text and cli("ledger", "verify", "fork", *given).exit_code == 1


def test_the_example_audit_catches_a_rewriting_with_the_real_key():
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run([ROOT / "examples/witnessed/audit.sh"], env={"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Verification: OK" in done.stdout and "so they were rewritten" in done.stdout


def test_rsyslog_ships_each_event_by_the_manuals_recipe(work):
    serve()
    assert cli("ledger", "export", "--format", "ocsf", "-o", "ocsf.jsonl").exit_code == 0
    recipe = (ROOT / "docs/auditing.md").read_text("utf-8").split('title="rsyslog.conf"\n')[1].split("```")[0]
    with socket.create_server(("127.0.0.1", 0)) as siem:
        siem.settimeout(60)
        here = {"/var/spool/rsyslog": work, "/var/log/governed": work, "siem.example": "127.0.0.1"}
        for theirs, ours in (here | {"5140": siem.getsockname()[1]}).items():
            recipe = recipe.replace(theirs, str(ours))
        Path("rsyslog.conf").write_text(recipe)
        with subprocess.Popen([debian("rsyslogd", "rsyslog"), "-n", "-iNONE", "-f", work / "rsyslog.conf"]) as shipper:
            try:
                with siem.accept()[0] as connection, connection.makefile() as stream:
                    received = [json.loads(stream.readline()) for _ in entries()]
            finally:
                shipper.kill()
    assert [event["metadata"]["uid"] for event in received] == [entry["hash"] for entry in entries()]
