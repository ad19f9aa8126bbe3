"""A verifier written from ledger-format.md alone. It needs Python and `cryptography`, and nothing of Governed.

python verify_ledger.py DIR|BUNDLE.zip KEY.pub [CHECKPOINT...] [--key KEY.pub] [--witness-key FILE] [--witnessed LIST]

It checks the chain, the manifests, the signatures, a bundle's period, and what witnesses cosigned. It doesn't check
entries' times or timestamps, and decides no call again. It exits with 1 for a failure, 2 for a bad argument, and 3
if something is lacking.
"""

import json
import sys
import zipfile
from argparse import ArgumentParser
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Any, NoReturn

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

Place = Path | zipfile.Path  # a bundle is read where it is, so none of its names reaches the disk
Key = tuple[str, bytes]  # a name, and 32 public bytes
PLAIN, COSIGNATURE = b"\1", b"\4"


def require(condition: object, problem: str) -> None:
    if not condition:
        sys.exit(f"failed: {ascii(problem)[1:-1]}")


def refuse(problem: str) -> NoReturn:
    print(f"error: {ascii(problem)[1:-1]}", file=sys.stderr)
    sys.exit(2)


def text_of(file: Place) -> str:
    require(file.exists(), f"{file} is missing")
    return file.read_text("utf-8-sig").strip()


def within(folder: Place, suffix: str = "") -> list[Place]:
    return sorted((it for it in folder.iterdir() if it.name.endswith(suffix)), key=str) if folder.is_dir() else []


def key_in(file: str) -> Key:
    with suppress(OSError, ValueError):
        name, _, encoded = Path(file).read_text("utf-8-sig").strip().split("+", 2)
        if len(public := b64decode(encoded, validate=True)[1:]) == 32:
            return name, public
    refuse(f"{file} isn't a file with a verifier key, such as ledger.pub")


def signers(note: str, keys: list[Key], kind: bytes = PLAIN) -> dict[Key, int]:
    """Those that signed, each with its cosignature's time. A line that only claims to be theirs is a failure."""
    text, _, block = note.strip("\n").rpartition("\n\n")
    found = {}
    for _, name, encoded in (line.split(" ") for line in block.split("\n")):
        line = b64decode(encoded)
        for key in keys:
            if key[0] != name or sha256(f"{name}\n".encode() + kind + key[1]).digest()[:4] != line[:4]:
                continue
            found[key] = int.from_bytes(line[4:-64], "big")
            header = f"cosignature/v1\ntime {found[key]}\n" if kind == COSIGNATURE else ""
            try:
                Ed25519PublicKey.from_public_bytes(key[1]).verify(line[-64:], f"{header}{text}\n".encode())
            except InvalidSignature:
                require(False, f"a signature by {name} is forged")
    return found


def signed_lines(note: str, keys: list[Key], what: object) -> list[str]:
    require(signers(note, keys), f"{what} isn't signed by {' or '.join(name for name, _ in keys)}")
    return note.strip("\n").rpartition("\n\n")[0].split("\n")


def canonical(value: object) -> str:
    """RFC 8785, for JSON whose only numbers are small integers."""
    if isinstance(value, dict):
        names = sorted(value, key=lambda name: name.encode("utf-16-be"))
        return "{" + ",".join(f"{canonical(name)}:{canonical(value[name])}" for name in names) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(canonical, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def root(frontier: list[bytes]) -> bytes:
    return frontier[0] if len(frontier) == 1 else sha256(b"\1" + frontier[0] + root(frontier[1:])).digest()


class GrowingTree:
    """RFC 6962. It keeps its root at each of the wanted sizes."""

    def __init__(self, size: int, frontier: list[str], wanted: set[int]) -> None:
        self.size, self.frontier, self.wanted = size, [b64decode(each) for each in frontier], wanted
        require(len(frontier) == size.bit_count(), "the frontier doesn't fit its size")
        self.roots = {size: root(self.frontier)} if size else {}

    def add(self, leaf: bytes) -> None:
        self.size += 1
        self.frontier.append(leaf)
        while len(self.frontier) > self.size.bit_count():
            self.frontier[-2:] = [root(self.frontier[-2:])]
        if self.size in self.wanted:
            self.roots[self.size] = root(self.frontier)


def chained(segments: list[Place], tree: GrowingTree, prev: str) -> Iterator[dict[str, Any]]:
    for segment in segments:
        require(int(segment.name[:12]) == tree.size, f"{segment} should begin at seq {tree.size}")
        with segment.open("rb") as stream:
            for line in filter(None, (raw.removeprefix(b"\xef\xbb\xbf").strip() for raw in stream)):
                leaf, seq = sha256(b"\0" + line[:-75]).digest(), tree.size
                require(line.endswith(f',"hash":"{leaf.hex()}"}}'.encode()), f"seq {seq} doesn't match its hash")
                require(line.startswith(f'{{"seq":{seq},"prev":"{prev}",'.encode()), f"seq {seq} is out of place")
                tree.add(leaf)
                prev = leaf.hex()
                yield json.loads(line)


def read_entries(folder: Place, entries: Iterator[dict[str, Any]], origin: str) -> tuple[str, str]:
    """The times of the first and of the last."""
    times: list[str] = []
    manifests = set()
    for entry in entries:
        if entry["seq"] == 0:
            require((entry["type"], entry.get("version")) == ("ledger.created", 1), "this isn't format 1")
            require(entry["origin"] == origin, f"the checkpoint is of {origin}")
        if entry["type"] == "ledger.adopted":
            print(f"{origin!a}: seq {entry['from']} to {entry['to'] - 1} were signed with the writer unknown")
        if "manifest" in entry:
            manifests.add(entry["manifest"])
        times[1:] = [entry["time"]]
    for name in manifests:
        data = json.loads(text_of(folder / "manifests" / f"{name.removeprefix('sha256:')}.json"))
        claimed = data.pop("hash")
        require(claimed == name == "sha256:" + sha256(canonical(data).encode()).hexdigest(), f"{name} was changed")
    require(times, f"{folder} holds no entry")
    return times[0], times[-1]


def verify(
    folder: Place, bundled: dict[str, Any] | None, keys: list[Key], witnesses: list[Key], seen: list[str]
) -> bool:
    """Whether all its entries are signed, and cosigned if that is asked. `seen` are checkpoints from elsewhere."""
    latest = text_of(folder / "checkpoint")
    origin, signed, *_ = signed_lines(latest, keys, folder / "checkpoint")
    vouchers = [text_of(file) for party in within(folder / "vouchers") for file in within(party, ".note")]
    vouchers = [note for note in vouchers if signers(note, witnesses, COSIGNATURE)]
    notes = [latest, *vouchers, *(note for note in seen if note.split("\n")[0] == origin)]
    segments = within(folder, ".jsonl")
    require(segments, "there is no segment")
    first, prev, frontier = int(segments[0].name[:12]), "0" * 64, []
    if bundled and "start" in bundled:
        prev, frontier = bundled["start"]["prev"], bundled["start"]["frontier"]
    elif first:
        record = folder / "pruned" / segments[0].name[:12]
        header, pruned_origin, pruned, prev, *frontier = signed_lines(text_of(record), keys, record)
        require((header, pruned_origin, int(pruned)) == ("governed pruned v1", origin, first), f"{record} doesn't fit")
    tree = GrowingTree(first, frontier, {int(note.split("\n")[1]) for note in notes})
    began, ended = read_entries(folder, chained(segments, tree, prev), origin)
    end, has_ended = tree.size, False
    if bundled:
        has_ended = ended >= (bundled["until"] or "9999")
        require(not first or began < (bundled["since"] or ""), f"the entries before {began} are left out")
        require(has_ended or not (folder / "later").exists(), f"the entries after {ended} are left out")
        later = (folder / "later").read_bytes() if (folder / "later").exists() else b""
        for index in range(0, len(later), 32):
            tree.add(later[index : index + 32])
    vouched = (0, 0)
    for note in notes:
        named, size, claimed = note.split("\n")[:3]
        if note is latest or (first <= int(size) and (int(size) <= tree.size or not has_ended)):
            require(
                (named, tree.roots.get(int(size))) == (origin, b64decode(claimed)), f"the first {size} entries differ"
            )
            vouched = max([vouched, *((int(size), time) for time in signers(note, witnesses, COSIGNATURE).values())])
    print(f"{origin!a}: {end} entries, of which {max(end - int(signed), 0)} aren't signed")
    if witnesses:
        when = f", by {datetime.fromtimestamp(vouched[1], UTC):%Y-%m-%d %H:%M:%S} UTC" if vouched[0] else ""
        print(f"{origin!a}: a witness vouches for the first {vouched[0]}{when}")
    return end <= int(signed) and (not witnesses or end <= vouched[0])


def main() -> int:
    parser = ArgumentParser(description=__doc__)
    for name, count in (("evidence", None), ("first_key", None), ("kept", "*")):
        parser.add_argument(name, nargs=count)
    for name in ("--key", "--witness-key", "--witnessed"):
        parser.add_argument(name, action="append", default=[], metavar="FILE")
    given = parser.parse_args()
    keys, witnesses = [*map(key_in, [given.first_key, *given.key])], [*map(key_in, given.witness_key)]
    evidence = Path(given.evidence)
    if not (evidence.is_dir() or zipfile.is_zipfile(evidence)):
        refuse(f"{evidence} {'is no folder and no whole zip file' if evidence.exists() else 'is missing'}")
    ledgers: list[tuple[Place, dict[str, Any] | None]] = [(evidence, None)]
    since, until = "", "9999"
    if evidence.is_file() or (evidence / "bundle.json").exists():
        bundle: Place = zipfile.Path(evidence) if evidence.is_file() else evidence
        index = json.loads(text_of(bundle / "bundle.json"))
        require(index["version"] == 1 and index["ledgers"], "this isn't a bundle of version 1")
        ledgers = [(bundle / "ledgers" / each["folder"], each | index) for each in index["ledgers"]]
        since, until = index["since"] or since, index["until"] or until
        print(f"the period is from {index['since'] or 'the start'!a} until {index['until'] or 'the end'!a}")
    seen = [text_of(Path(file)) for file in given.kept]
    due = {signed_lines(note, keys, "a kept checkpoint")[0] for note in seen}
    origins = {text_of(folder / "checkpoint").split("\n")[0] for folder, _ in ledgers}
    require(len(ledgers) > 1 or due <= origins, "a kept checkpoint is of another ledger")
    for file in given.witnessed:
        header, _, *rows = signed_lines(text_of(Path(file)), witnesses, file)
        require(header == "governed witness list v1", f"{file} isn't a witness's list")
        for row in map(json.loads, rows):
            seen += [row["checkpoint"], *row.get("refused", ())]
            due |= {row["origin"]} if since <= row["last_seen"] and row["first_seen"] < until else set()
    is_whole = [verify(folder, bundled, keys, witnesses, seen) for folder, bundled in ledgers]
    for origin in sorted(due - origins):
        print(f"the ledger {origin!a} isn't here")
    is_complete = all(is_whole) and due <= origins
    print("ok" if is_complete else "incomplete")
    return 0 if is_complete else 3


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Exception as error:  # whatever can't be read proves nothing
        require(False, f"a file is damaged, or of another kind: {error!r:.200}")
