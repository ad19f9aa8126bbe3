"""A witness and a timestamp authority on loopback."""

import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

from governed.formats.notes import SigningKey, VerifierKey
from governed.ledger.vouching.cosigning import Cosigner
from tests.kit import web_server
from tests.ledger.kit import KEY, make_key

WITNESS_KEY = "witness.key.pub"
AUTHORITY = """
[tsa]
default_tsa = ours
[ours]
serial = {0}/serial
signer_cert = {0}/tsa.pem
signer_key = {0}/tsa.key
certs = {0}/middle.pem
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256
ess_cert_id_alg = sha256
"""


def cosigner(*keys):
    enrolled = [VerifierKey.load(make_key(key) + ".pub") for key in keys or [KEY]]
    return closing(Cosigner(Path("memory"), SigningKey.load(make_key("witness.key")), enrolled))


@contextmanager
def witness(*keys):
    """In this process, so that it starts at once. While `is_down` is set, it answers 503."""

    def respond(request):
        if server.is_down:
            return 503, {}, "down"
        if request.path == "/ledgers":
            return 200, {}, str(ours.seen().note)
        answer = ours.add_checkpoint(request.body)
        return answer.status, {"Content-Type": answer.content_type}, answer.text

    with cosigner(*keys) as ours, web_server(respond) as server:
        server.is_down = False
        yield server


@contextmanager
def served_witness(port=0):
    """The real command. Has `url`."""
    options = ["--key", make_key("witness.key"), "--enrol", make_key() + ".pub", "--port", str(port)]
    command = [sys.executable, "-m", "governed_cli", "witness", "serve", "memory", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            process.url = next(line for line in process.stderr if line.startswith("Witnessing")).split()[-1]
            yield process
        finally:
            process.kill()


def openssl(command, **options):
    return subprocess.run(["openssl", *command.split()], capture_output=True, check=True, **options).stdout


@contextmanager
def authority(name="tsa"):
    """`openssl ts`, under the root certificate NAME/root.pem. As public ones do, it sends a chain from the leaf up."""
    if not Path(name).exists():
        Path(name).mkdir()
        new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        openssl(f"{new} -subj /CN={name}-root -keyout root.key -out root.pem", cwd=name)
        openssl(f"{new} -subj /CN=m -CA root.pem -CAkey root.key -keyout middle.key -out middle.pem", cwd=name)
        uses = "-addext extendedKeyUsage=critical,timeStamping -addext basicConstraints=CA:FALSE"
        openssl(
            f"{new} -subj /CN={name} -CA middle.pem -CAkey middle.key {uses} -keyout tsa.key -out tsa.pem", cwd=name
        )
        Path(name, "tsa.cnf").write_text(AUTHORITY.format(name))

    def respond(request):
        return 200, {}, openssl(f"ts -reply -config {name}/tsa.cnf -queryfile /dev/stdin", input=request.body)

    with web_server(respond) as server:
        yield server
