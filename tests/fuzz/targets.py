"""Each parser that we wrote, as a function of bytes. It may refuse them with its own error, and raise nothing else."""

import json
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from governed import Agent
from governed.errors import GovernedError
from governed.formats import document
from governed.formats.canonical import digest
from governed.formats.node import DocumentNode
from governed.formats.notes import Note, SigningKey, VerifierKey
from governed.formats.text import decode
from governed.ledger import entry, verify
from governed.ledger.checkpoints import Checkpoint
from governed.manifest.manifest import parse_manifest
from governed.models.http.exchange import Exchange
from governed.models.http.failures import ModelRefusal, ProviderError
from governed.models.messages import message_to_data
from governed.models.wires.draft import Draft
from governed.policy.commands import CommandSet
from governed.policy.gather import resolve
from governed.policy.layer import Layer
from governed.policy.network import Address, UrlSet
from governed.policy.paths import PathSet, Workspace
from governed.policy.policy_file import read_policy
from governed.policy.policy_spec import as_data
from governed.review import compare
from tests.kit import ROOT
from tests.models.streams import FULL, PROVIDERS, model_at, stream

WORKSPACE = Workspace("/absent/w", "/absent/home")
KEY = SigningKey._from_seed("key", bytes(32))
EXCHANGES = [Exchange(model_at("http://127.0.0.1:1", api)._target) for api in PROVIDERS]
MANIFEST = Agent("a", tools=["read_file", "fetch"], policy=ROOT / "policies/research.yaml").manifest()


def two_lines(data):
    first, _, second = data.decode(errors="replace").partition("\n")
    return first, second


def patterns(data):
    """A pattern that is accepted can be matched, and a deny covers all that the same grant does."""
    pattern, path = two_lines(data)
    with suppress(ValueError):
        commands = CommandSet([pattern])
        assert commands.match(path.split()) in (None, pattern)
    try:
        grants, denies = (PathSet([pattern], deny=deny) for deny in (False, True))
        path = resolve(path, WORKSPACE)[0]
    except ValueError:
        return
    granted, denied = (
        grants.match(WORKSPACE.locate(path, folded=False)),
        denies.match(WORKSPACE.locate(path, folded=True)),
    )
    assert denied or not granted or "[!" in pattern or "[^" in pattern


def urls(data):
    """The URL that a tool gets has the address that was decided, and a deny covers all that the same grant does."""
    rule, url = two_lines(data)
    try:
        address, spelled = Address.parse(url)
        grants, denies = (UrlSet([rule], deny=deny) for deny in (False, True))
    except ValueError:
        return
    assert Address.parse(spelled)[0] == Address.parse(str(address))[0] == address
    assert denies.match("GET", address) or not grants.match("GET", address) or "[!" in rule or "[^" in rule


def documents(data):
    """A policy's normal form reads as itself, and compiles."""
    try:
        policy, _ = read_policy(document.parse(decode(data, "file"), "file"), ("version", "examples"))
    except GovernedError:
        return
    assert read_policy(DocumentNode.of(json.loads(json.dumps(as_data(policy))), "manifest"))[0] == policy
    assert digest(as_data(policy)) and Layer("policy", policy).path_grants is not None


def manifests(data):
    """With its hash put right, so that what lies behind that check is reached. One that loads can be compared."""
    try:
        fields = json.loads(data)
        fields["hash"] = digest({key: value for key, value in fields.items() if key != "hash"})
    except (ValueError, TypeError, AttributeError, RecursionError):
        fields = None
    with suppress(GovernedError):
        manifest = parse_manifest(json.dumps(fields) if fields else decode(data, "file"), "file")
        compare(MANIFEST, manifest)


def notes(data):
    """Only the text that was signed verifies."""
    text = data.decode(errors="replace")
    for parse in (VerifierKey.parse, Checkpoint.parse):
        with suppress(GovernedError):
            parse(text)
    with suppress(GovernedError):
        note = Note.parse(text)
        assert not note.signers([KEY.verifier]) or note.text == SIGNED.text


def ledger_lines(data):
    """Each line is chained, so that its content is read; the raw bytes follow as a last line."""
    prev, lines = entry.GENESIS, []
    for seq, rest in enumerate(data.split(b"\n")):
        body = b'{"seq":%d,"prev":"%b",%b' % (seq, prev.encode(), rest)
        prev = sha256(b"\0" + body).hexdigest()
        lines.append(b'%b,"hash":"%b"}\n' % (body, prev.encode()))
    Path("ledger").mkdir(exist_ok=True)
    Path("ledger/000000000000.jsonl").write_bytes(b"".join(lines) + data[: len(data) % 3 * 20])
    with suppress(GovernedError):
        verify("ledger")


def model_streams(data):
    """The first byte chooses the format, and the second where the stream is split."""
    api, cut = (*data[:2], 0, 0)[:2]
    exchange, draft = EXCHANGES[api % len(EXCHANGES)], Draft()
    framing = exchange._wire.framing()
    with suppress(ProviderError, ModelRefusal):
        for chunk in (*filter(None, (data[2 : 2 + cut], data[2 + cut :])), b""):
            exchange._read(framing, chunk, draft)
        exchange._require_whole(draft)
        json.dumps(message_to_data(draft.message("issuer", {})))


SIGNED = Note(f"host/1\n7\n{'A' * 43}=\n").signed(KEY)
SEEDS = {
    patterns: [b"data/**/*.[a-c]s?\ndata/x/y.csv", b"~/x/\nx", "café/*\ncafe\u0301/É".encode(), b"git log **\ngit log"],
    urls: [b"GET https://*.a.test:8/v1/*\nhttps://u@b.a.test:8/v1/x%20y?q", b"http://[::1]/**\nhttp://[::1]/a/../b"],
    documents: [file.read_bytes() for file in sorted(ROOT.glob("policies/*.yaml"))],
    manifests: [json.dumps(MANIFEST.to_dict()).encode(), (ROOT / "manifests/approval.json").read_bytes()],
    notes: [str(SIGNED).encode(), str(KEY.verifier).encode()],
    ledger_lines: [b'"type":"ledger.created","version":1,"origin":"o"\n"type":"run.started","manifest":"sha256:00"'],
    model_streams: [bytes([index, 40]) + stream(api, FULL) for index, api in enumerate(PROVIDERS)],
}
