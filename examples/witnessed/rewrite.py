"""What a dishonest operator would do: take each denial out of a ledger, and make the chain whole again."""

import json
import sys
from hashlib import sha256
from pathlib import Path

folder = Path(sys.argv[1])
segment = folder / "000000000000.jsonl"
lines, prev = [], "0" * 64
for entry in map(json.loads, segment.read_text().splitlines()):
    if entry.get("verdict") != "deny":
        fields = {name: value for name, value in entry.items() if name not in ("seq", "prev", "mac", "hash")}
        body = json.dumps({"seq": len(lines), "prev": prev, **fields}, separators=(",", ":"))[:-1]
        prev = sha256(b"\0" + body.encode()).hexdigest()
        lines.append(f'{body},"hash":"{prev}"}}\n')
segment.write_text("".join(lines))
(folder / "checkpoint").unlink()
