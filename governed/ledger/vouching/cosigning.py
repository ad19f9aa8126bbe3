"""Our witness (https://c2sp.org/tlog-witness), without its HTTP. It cosigns only what extends all that it cosigned.

It enrols keys, not origins: any enrolled key may sign for any ledger. So a new host needs no change here, and a ledger
that changes its key is still held to its history.
"""

from __future__ import annotations

import re
import sqlite3
import threading
import time
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from http import HTTPStatus
from pathlib import Path

from governed.errors import InputError, StateError
from governed.formats.notes import Note, Signer, VerifierKey
from governed.ledger import merkle
from governed.ledger.checkpoints import Checkpoint
from governed.ledger.entry import time_text
from governed.ledger.vouching.cosignatures import WitnessKey, cosignature
from governed.ledger.vouching.witness_list import SeenLedger, WitnessList

VERSION = 1
_REQUEST = re.compile(r"old (0|[1-9][0-9]{0,18})\n((?:[A-Za-z0-9+/]{43}=\n){0,63})\n(.+\n)", re.DOTALL)
_LARGEST_SIZE = 2**63 - 1
_REFUSALS_KEPT = 20  # for each ledger
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS ledgers (
    origin_hash TEXT PRIMARY KEY, note TEXT NOT NULL, first_seen INTEGER NOT NULL, last_seen INTEGER NOT NULL
);
CREATE TABLE IF NOT EXISTS refused (
    origin_hash TEXT NOT NULL, text TEXT NOT NULL, note TEXT NOT NULL, PRIMARY KEY (origin_hash, text)
);
PRAGMA user_version = {VERSION};
COMMIT;
"""


@dataclass(frozen=True, slots=True)
class WitnessAnswer:
    status: HTTPStatus
    text: str
    content_type: str = "text/plain; charset=utf-8"


@dataclass(frozen=True, slots=True)
class _Submission:
    old: int
    proof: Sequence[bytes]
    checkpoint: Checkpoint


class Cosigner:
    """Its memory is one SQLite file in `folder`, which threads and processes may share. Raises `StateError`."""

    def __init__(self, folder: Path, signer: Signer, enrolled: Sequence[VerifierKey]) -> None:
        if any(key.public == signer.verifier.public for key in enrolled):
            raise InputError("the witness's own key is enrolled", "A witness needs a key that no operator holds.")
        self.key = WitnessKey(signer.verifier)
        self._signer, self._enrolled = signer, enrolled
        self._file = folder / "witness.sqlite"
        self._mutex = threading.Lock()
        folder.mkdir(parents=True, exist_ok=True)
        with self._guarded():
            self._database = sqlite3.connect(self._file, isolation_level=None, check_same_thread=False, timeout=30)
            if self._database.execute("PRAGMA user_version").fetchone()[0] > VERSION:
                raise InputError(f"a newer release wrote {self._file}", "Upgrade Governed.")
            self._database.executescript("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON;" + _SCHEMA)

    def add_checkpoint(self, body: bytes) -> WitnessAnswer:
        """The checks stand in the specification's order."""
        if (submission := _parsed(body)) is None:
            return WitnessAnswer(HTTPStatus.BAD_REQUEST, "expected `old N`, a proof, a blank line and a checkpoint\n")
        checkpoint, name = submission.checkpoint, origin_hash(submission.checkpoint.origin)
        if (signed := self._with_enrolled_signatures(checkpoint.note)) is None:
            is_known = self.latest(name) or self._names_an_enrolled_key(checkpoint.note)
            status = HTTPStatus.FORBIDDEN if is_known else HTTPStatus.NOT_FOUND
            return WitnessAnswer(status, "no enrolled key signed this checkpoint\n")
        if submission.old > checkpoint.size:
            return WitnessAnswer(HTTPStatus.BAD_REQUEST, "the old size is over the checkpoint's\n")
        with self._guarded(), self._database:  # the answer leaves only after the commit
            self._database.execute("BEGIN IMMEDIATE")
            return self._take(name, submission, signed)

    def latest(self, name: str) -> str | None:
        """The last checkpoint that it cosigned, by the `origin_hash`."""
        with self._guarded():
            row = self._database.execute("SELECT note FROM ledgers WHERE origin_hash = ?", (name,)).fetchone()
        return str(row[0]) if row else None

    def seen(self) -> WitnessList:
        with self._guarded():
            now, ledgers = time_text(time.time()), []
            for name, note, first, last in self._database.execute("SELECT * FROM ledgers ORDER BY rowid").fetchall():
                rows = self._database.execute("SELECT note FROM refused WHERE origin_hash = ?", (name,))
                origin, refused = Checkpoint.parse(note).origin, [each for (each,) in rows]
                ledgers.append(SeenLedger(origin, time_text(first), time_text(last), note, refused))
        return WitnessList.sign(now, ledgers, self._signer)

    def close(self) -> None:
        with self._mutex:
            self._database.close()

    def _take(self, name: str, submission: _Submission, signed: Note) -> WitnessAnswer:
        checkpoint = submission.checkpoint
        row = self._database.execute("SELECT note, last_seen FROM ledgers WHERE origin_hash = ?", (name,)).fetchone()
        before = Checkpoint.parse(row[0]) if row else None
        size = before.size if before else 0
        if submission.old != size:
            if before and checkpoint.size == size and checkpoint.root != before.root:
                self._keep_refused(name, signed)
            return WitnessAnswer(HTTPStatus.CONFLICT, f"{size}\n", "text/x.tlog.size")
        if not _extends(submission, before):
            self._keep_refused(name, signed)
            return WitnessAnswer(HTTPStatus.UNPROCESSABLE_ENTITY, "this doesn't extend what was cosigned\n")
        now = max(int(time.time()), row[1] if row else 0)
        witness, line = cosignature(signed, self._signer, now)
        cosigned = Note(signed.text, (*signed.signatures, (witness, line)))
        self._database.execute(
            "INSERT INTO ledgers VALUES (:name, :note, :now, :now)"
            " ON CONFLICT (origin_hash) DO UPDATE SET note = :note, last_seen = :now",
            {"name": name, "note": str(cosigned), "now": now},
        )
        return WitnessAnswer(HTTPStatus.OK, f"— {witness} {b64encode(line).decode()}\n")

    def _keep_refused(self, name: str, signed: Note) -> None:
        """It may be the operator's own signature on a second history. An auditor can tell, with the ledger."""
        self._database.execute(
            "INSERT OR IGNORE INTO refused SELECT :name, :text, :note"
            " WHERE (SELECT count(*) FROM refused WHERE origin_hash = :name) < :most",
            {"name": name, "text": signed.text, "note": str(signed), "most": _REFUSALS_KEPT},
        )

    def _with_enrolled_signatures(self, note: Note) -> Note | None:
        try:
            signers = {(key.name, key.id) for key in note.signers(self._enrolled)}
        except InputError:
            return None
        lines = {(name, line[:4]): (name, line) for name, line in note.signatures if (name, line[:4]) in signers}
        return Note(note.text, tuple(lines.values())) if lines else None

    def _names_an_enrolled_key(self, note: Note) -> bool:
        return any((key.name, key.id) == (name, line[:4]) for key in self._enrolled for name, line in note.signatures)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with self._mutex:
            try:
                yield
            except sqlite3.Error as error:
                raise StateError(f"the witness's memory, {self._file}, can't be used: {error}") from error


def origin_hash(origin: str) -> str:
    return sha256(origin.encode()).hexdigest()


def _parsed(body: bytes) -> _Submission | None:
    try:
        if not (found := _REQUEST.fullmatch(body.decode())):
            return None
        checkpoint = Checkpoint.parse(found[3])
    except (ValueError, InputError):
        return None
    if checkpoint.size > _LARGEST_SIZE:
        return None
    return _Submission(int(found[1]), [b64decode(line) for line in found[2].split()], checkpoint)


def _extends(submission: _Submission, before: Checkpoint | None) -> bool:
    checkpoint = submission.checkpoint
    if before is None or before.size == 0:
        return not submission.proof and (checkpoint.size > 0 or checkpoint.root == merkle.Frontier().root())
    if before.size == checkpoint.size:
        return not submission.proof and before.root == checkpoint.root
    try:
        merkle.check_consistency(before.size, before.root, checkpoint.size, checkpoint.root, submission.proof)
    except ValueError:
        return False
    return True
