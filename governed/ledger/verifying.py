"""`verify`: is this ledger whole? It needs the folder alone, streams, and says what it could not prove."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from governed.errors import InputError
from governed.formats import strict_json
from governed.formats.canonical import digest
from governed.formats.notes import Note, VerifierKey
from governed.formats.text import quoted, read_text
from governed.ledger import entry
from governed.ledger.checkpoints import Checkpoint, Keys, LedgerStart, PathName, pruned_path, verifier_keys
from governed.ledger.excerpts import LedgerCopy
from governed.ledger.findings import Finding, Verification, describe_adoption, describe_pruning
from governed.ledger.merkle import Frontier, Subtree, cut_subtrees
from governed.ledger.scanning import Scan, TimeSpan, line_of, scan_all
from governed.ledger.segments import MANIFEST_HASH, ledger_segments, manifest_path


def verify(
    folder: PathName,
    *,
    keys: Keys = (),
    checkpoint: PathName | None = None,
    workers: int = 1,
    progress: Callable[[int], None] | None = None,
) -> Verification:
    """Check the chain, the stored manifests, the signature by one of `keys`, and a `checkpoint` file kept earlier.

    Damage is a finding; only a folder that is no ledger, or an unusable key or checkpoint, raises `InputError`.
    `workers` is how many processes may read segments, and `progress` is told of each number of bytes read.
    """
    kept = {} if checkpoint is None else {str(checkpoint): Checkpoint.load(checkpoint)}
    return Verifier(LedgerCopy(Path(folder)), verifier_keys(keys)).run(kept, workers, progress).result


@dataclass(frozen=True, slots=True)
class CheckedCopy:
    """What verifying one folder learnt, for the checks that span several."""

    result: Verification
    roots: Mapping[int, bytes]  # by size
    size: int  # as far as its hashes reach, which in an excerpt is past its entries
    times: Sequence[TimeSpan]
    keys: Collection[VerifierKey]  # those of the given ones that any of its notes names


class Verifier:
    def __init__(self, copy: LedgerCopy, keys: Sequence[VerifierKey], vouched_sizes: Collection[int] = ()) -> None:
        self._copy, self._folder, self._keys = copy, copy.folder, keys
        self._vouched_sizes = vouched_sizes
        self._result = Verification(str(copy.folder))
        self._roots: dict[int, bytes] = {}
        self._tree = Frontier()
        self._times: list[TimeSpan] = []
        self._notes: list[Note] = []

    def run(self, kept: dict[str, Checkpoint], workers: int, progress: Callable[[int], None] | None) -> CheckedCopy:
        self._check(kept, workers, progress)
        if self._times:
            self._result.began, self._result.ended = self._times[0].first, self._times[-1].last
        named = {(name, signature[:4]) for note in self._notes for name, signature in note.signatures}
        used = [key for key in self._keys if (key.name, key.id) in named]
        return CheckedCopy(self._result, self._roots, self._tree.size, self._times, used)

    def _check(self, kept: dict[str, Checkpoint], workers: int, progress: Callable[[int], None] | None) -> Verification:
        result, latest = self._result, str(self._folder / "checkpoint")
        # 1. Checkpoints are read first, so that a writer at work can't get one ahead of the entries.
        stored = self._stored_checkpoints()
        self._notes += [each.note for each in stored.values()]
        if not (segments := ledger_segments(self._folder, or_remains=True)):
            return self._find("chain", "every segment is gone", self._folder)
        # 2. The ledger starts at 0, or where a signed record says that it was pruned.
        try:
            start = self._copy.start()
        except InputError as error:
            return self._find("chain", error.message, segments[0])
        result.origin, result.first = start.origin, start.tree.size
        if start.note:
            self._notes.append(start.note)
            self._check_signature(start.note, pruned_path(self._folder, result.first))
            result.unproven.append(describe_pruning(result.first))
        # 3. The chain, and each manifest that it mentions.
        cuts = sorted({each.size for each in (*stored.values(), *kept.values())}.union(self._vouched_sizes))
        if not self._check_chain(start, segments, cuts, workers, progress):
            return result
        # 4. The entries have the root that each checkpoint gives.
        for file, each in stored.items():
            if each.size >= result.first or file == latest:
                self._check_root("checkpoint", file, each)
        # 5. A known key signed the latest checkpoint.
        if self._keys:
            self._check_latest(stored.get(latest))
        else:
            result.unproven.append("With no key, the whole ledger could have been rewritten or cut short.")
        # 6. The ledger extends what was kept.
        for file, each in kept.items():
            self._check_root("kept", file, each)
        if kept and (size := max(each.size for each in kept.values())) < result.first + result.entries:
            result.unproven.append(f"The kept checkpoint says nothing of entries from seq {size} on.")
        if self._keys and not kept and not self._vouched_sizes:
            result.unproven.append(
                "With no kept checkpoint, the key's holder could have rewritten the ledger,"
                " and anyone could have put back an older copy."
            )
        return result

    def _stored_checkpoints(self) -> dict[str, Checkpoint]:
        found = {}
        for path in (*sorted(self._folder.glob("checkpoints/" + "[0-9]" * 12)), self._folder / "checkpoint"):
            if path.exists():
                try:
                    found[str(path)] = Checkpoint.load(path)
                except InputError as error:
                    self._find("checkpoint", error.message.removeprefix(f"{path}: "), path)
        return found

    def _check_chain(
        self,
        start: LedgerStart,
        segments: list[Path],
        cuts: list[int],
        workers: int,
        progress: Callable[[int], None] | None,
    ) -> bool:
        result, wanted = self._result, set(cuts)
        self._tree = start.tree.copy()
        result.head, self._roots[start.tree.size] = start.prev, start.tree.root()
        for scan in scan_all(segments, cuts, workers, progress):
            if finding := self._fault_in(scan, is_last=scan.segment == segments[-1]):
                result.findings.append(finding)
                result.unproven.append("Nothing after the first break in the chain was checked.")
                result.entries = max(result.entries, (finding.seq or 0) - result.first)
                return False
            result.entries, result.head = result.entries + scan.entries, scan.head or result.head
            self._times += scan.times
            self._grow(scan.subtrees, wanted)
            for notice in scan.notices:
                self._read_notice(notice)
            for manifest, seq in scan.manifests.items():
                if manifest not in result.manifests:
                    self._check_manifest(manifest, seq)
            if scan.torn_at:
                result.unproven.append(f"{scan.segment}:{scan.torn_at} isn't a whole line, and wasn't counted.")
        if not result.entries:
            self._find("chain", "the ledger holds no entry", segments[0])
        for leaves in self._copy.later_leaves():
            self._grow(cut_subtrees(leaves, self._tree.size, cuts), wanted)
        return bool(result.entries)

    def _grow(self, subtrees: Iterable[Subtree], wanted: Collection[int]) -> None:
        for subtree in subtrees:
            self._tree.extend([subtree])
            if self._tree.size in wanted:
                self._roots[self._tree.size] = self._tree.root()

    def _fault_in(self, scan: Scan, is_last: bool) -> Finding | None:
        file, seq = str(scan.segment), self._result.first + self._result.entries
        if int(scan.segment.stem) != seq:
            cause = "entries are missing before it" if int(scan.segment.stem) > seq else "it overlaps the one before"
            return Finding("chain", f"this segment should begin at seq {seq}: {cause}", file, 1, seq)
        if scan.entries and scan.prev != self._result.head:
            return Finding("chain", "the entry doesn't follow from the one before it", file, 1, seq)
        if scan.finding:
            return scan.finding
        if scan.entries and seq == 0 and not any(each["seq"] == 0 and "origin" in each for each in scan.notices):
            return Finding("chain", "the first entry isn't ledger.created", file, line_of(scan.segment, 0), 0)
        if scan.torn_at and not is_last:
            return Finding("chain", "the entry doesn't match its hash", file, scan.torn_at, seq + scan.entries)
        return None

    def _read_notice(self, notice: dict[str, Any]) -> None:
        if notice["type"] == "ledger.created" and notice.get("version") != entry.FORMAT:
            raise InputError(f"the ledger {self._folder} has a newer format", "Upgrade Governed.")
        if notice["type"] == "ledger.keyed" and not notice.get("signed"):
            self._result.unproven.append(f"The entries before seq {notice['seq']} had no signature until then.")
        if notice["type"] == "ledger.adopted":
            self._result.unproven.append(describe_adoption(notice))

    def _check_manifest(self, manifest: str, seq: int) -> None:
        self._result.manifests.append(manifest)
        if not MANIFEST_HASH.fullmatch(manifest):
            self._find("manifest", f"{quoted(manifest, 80)} isn't a manifest's hash", self._folder, seq)
            return
        path = manifest_path(self._folder, manifest)
        try:
            data = strict_json.loads(read_text(path, "MANIFEST_BYTES"))
            if data.pop("hash") != manifest or digest(data) != manifest:
                raise ValueError
        except (InputError, ValueError, LookupError, TypeError, AttributeError):
            cause = "doesn't match its hash" if path.exists() else "is missing"
            self._find("manifest", f"the stored manifest {cause}", path, seq)

    def _check_root(self, check: str, file: str, checkpoint: Checkpoint) -> None:
        result, size = self._result, checkpoint.size
        if checkpoint.origin != result.origin:
            cause = f"this checkpoint is of {quoted(checkpoint.origin)}, and the ledger is {quoted(result.origin)}"
        elif size > self._tree.size:
            cause = f"this checkpoint covers {size:,} entries, and the ledger was cut short"
            cause += f" at {self._tree.size:,}"
        elif size < result.first:
            cause = "this checkpoint is of pruned entries, so only their archive can be checked against it"
        elif self._roots.get(size) != checkpoint.root:
            cause = f"the first {size:,} entries don't have this checkpoint's root, so they were rewritten"
        else:
            return
        self._find(check, cause, file)

    def _check_latest(self, latest: Checkpoint | None) -> None:
        result, path = self._result, self._folder / "checkpoint"
        if latest:
            result.signed_by = self._check_signature(latest.note, path)
            result.unsigned = max(result.first + result.entries - latest.size, 0)
            signed = [span.last for span in self._times if span.end <= latest.size]
            result.signed_until = signed[-1] if signed and result.signed_by else ""
            if result.unsigned:
                result.unproven.append(f"Entries from seq {latest.size} on aren't signed yet.")
        elif not path.exists():
            self._find("signature", "the checkpoint is missing, so nothing is signed", path)

    def _check_signature(self, note: Note, file: Path) -> list[str]:
        try:
            signers = note.signers(self._keys)
        except InputError as error:
            self._find("signature", error.message, file)
            return []
        if self._keys and not signers:
            names = ", ".join(f"{name}+{signature[:4].hex()}" for name, signature in note.signatures)
            self._find("signature", f"no given key signed this; it is signed by {quoted(names)}", file)
        return [key.name for key in signers]

    def _find(self, check: str, message: str, file: PathName, seq: int | None = None) -> Verification:
        self._result.findings.append(Finding(check, message, str(file), None, seq))
        return self._result
