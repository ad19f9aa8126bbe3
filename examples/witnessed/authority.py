"""A timestamp authority to try things with: `openssl ts` on a loopback port. It prints its URL, and writes root.pem."""

import subprocess
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

SETTINGS = """
[tsa]
default_tsa = ours
[ours]
serial = serial
signer_cert = tsa.pem
signer_key = tsa.key
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256
ess_cert_id_alg = sha256
"""


def openssl(command: str, data: bytes | None = None) -> bytes:
    return subprocess.run(["openssl", *command.split()], input=data, capture_output=True, check=True).stdout


class Stamping(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        query = self.rfile.read(int(self.headers["Content-Length"]))
        reply = openssl("ts -reply -config tsa.cnf -queryfile /dev/stdin", query)
        self.send_response(200)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)


if __name__ == "__main__":
    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    uses = "-addext extendedKeyUsage=critical,timeStamping -addext basicConstraints=CA:FALSE"
    openssl(f"{new} -subj /CN=example-root -keyout root.key -out root.pem")
    openssl(f"{new} -subj /CN=example-authority -CA root.pem -CAkey root.key {uses} -keyout tsa.key -out tsa.pem")
    Path("tsa.cnf").write_text(SETTINGS)
    with HTTPServer(("127.0.0.1", 0), Stamping) as server:
        print(f"Stamping at http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
