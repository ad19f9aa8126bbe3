"""A verifier written from ledger-format.md alone. It needs Python and `cryptography`, and nothing of Governed.

python verify_ledger.py DIR KEY.pub [KEPT_CHECKPOINT]
"""

import json
import sys
from base64 import b64decode
from hashlib import sha256
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey


def require(condition, problem):
    if not condition:
        sys.exit(f"failed: {problem}")


def signed_lines(file, key):
    """The text of a note, once the key's signature on it holds. A forged one raises `InvalidSignature`."""
    name, key_id, public = key.split("+", 2)
    require(Path(file).exists(), f"{file} is missing")
    text, _, block = Path(file).read_text("utf-8-sig").strip("\n").rpartition("\n\n")
    signatures = [b64decode(line.split(" ")[2]) for line in block.split("\n") if line.startswith(f"— {name} ")]
    ours = [each[4:] for each in signatures if each[:4].hex() == key_id]
    require(ours, f"{file} isn't signed by {name}")
    Ed25519PublicKey.from_public_bytes(b64decode(public)[1:]).verify(ours[0], f"{text}\n".encode())
    return text.split("\n")


def canonical(value):
    """RFC 8785, for JSON whose only numbers are small integers."""
    if isinstance(value, dict):
        names = sorted(value, key=lambda name: name.encode("utf-16-be"))
        return "{" + ",".join(f"{canonical(name)}:{canonical(value[name])}" for name in names) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(canonical, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def root(frontier):
    return frontier[0] if len(frontier) == 1 else sha256(b"\1" + frontier[0] + root(frontier[1:])).digest()


def verify(folder, key, kept):
    checkpoints = [signed_lines(file, key) for file in (folder / "checkpoint", *kept)]
    segments = sorted(folder.glob("[0-9]" * 12 + ".jsonl"))
    require(segments, "there is no segment")
    origin, size, prev, frontier, manifests = None, 0, "0" * 64, [], set()
    if int(segments[0].stem):
        header, origin, first, prev, *hashes = signed_lines(folder / "pruned" / segments[0].stem, key)
        require(header == "governed pruned v1", "the record of pruning is of another kind")
        size, frontier = int(first), [b64decode(each) for each in hashes]
    wanted, roots = {int(each[1]) for each in checkpoints}, {size: frontier and root(frontier)}

    for segment in segments:
        require(int(segment.stem) == size, f"{segment} should begin at seq {size}")
        for raw in segment.read_bytes().split(b"\n"):
            if not (line := raw.removeprefix(b"\xef\xbb\xbf").strip()):
                continue
            leaf = sha256(b"\0" + line[:-75]).digest()
            require(line.endswith(f',"hash":"{leaf.hex()}"}}'.encode()), f"seq {size} doesn't match its hash")
            require(line.startswith(f'{{"seq":{size},"prev":"{prev}",'.encode()), f"seq {size} is out of place")
            entry = json.loads(line)
            if size == 0:
                require((entry["type"], entry.get("version")) == ("ledger.created", 1), "this isn't format 1")
                origin = entry["origin"]
            if entry["type"] == "ledger.adopted":
                print(f"seq {entry['from']} to {entry['to'] - 1} were signed with the writer unknown")
            if "manifest" in entry:
                manifests.add(entry["manifest"])
            size, prev = size + 1, leaf.hex()
            frontier.append(leaf)
            while len(frontier) > size.bit_count():
                frontier[-2:] = [root(frontier[-2:])]
            if size in wanted:
                roots[size] = root(frontier)

    for name in manifests:
        data = json.loads((folder / "manifests" / f"{name.removeprefix('sha256:')}.json").read_text("utf-8-sig"))
        claimed = data.pop("hash")
        require(claimed == name == "sha256:" + sha256(canonical(data).encode()).hexdigest(), f"{name} was changed")
    for signed_origin, signed_size, signed_root, *_ in checkpoints:
        require(signed_origin == origin, f"a checkpoint is of {signed_origin}")
        require(roots.get(int(signed_size)) == b64decode(signed_root), f"the first {signed_size} entries differ")
    return size, size - int(checkpoints[0][1])


if __name__ == "__main__":
    entries, unsigned = verify(Path(sys.argv[1]), Path(sys.argv[2]).read_text("utf-8-sig").strip(), sys.argv[3:])
    print(f"{entries} entries, of which {unsigned} aren't signed")
    sys.exit(3 if unsigned else 0)
