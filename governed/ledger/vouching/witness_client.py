"""Asking a witness to cosign a checkpoint (https://c2sp.org/tlog-witness)."""

from __future__ import annotations

import re
from base64 import b64encode
from contextlib import suppress
from dataclasses import replace
from http import HTTPStatus
from pathlib import Path

from governed.errors import InputError, LedgerError
from governed.formats.notes import Note
from governed.ledger import merkle
from governed.ledger.chain import Break, walk_from
from governed.ledger.checkpoints import Checkpoint, LedgerStart
from governed.ledger.sealing import Bookmark
from governed.ledger.vouching.requesting import ThirdParty, ThirdPartyReply
from governed.ledger.vouching.vouchers import Voucher, VoucherShelf
from governed.ledger.vouching.witness_list import WitnessList

_TRIES = 5  # other processes of this ledger may get there first


class WitnessClient:
    interval = 0.0

    def __init__(self, folder: Path, url: str) -> None:
        self.party = ThirdParty("witness", url)
        self.shelf = VoucherShelf(folder, "witness", self.party.address)
        self._folder = folder
        self._known = 0  # the size that it last cosigned. With 0 it is asked, so a dead one costs no proof.

    def fetch(self) -> Voucher:
        """For the ledger's latest checkpoint. Raises `LedgerError`."""
        old, self._known = self._known, 0
        for _ in range(_TRIES):
            place = _bookmark_in(self._folder)  # read first, so that it isn't past the checkpoint
            checkpoint = Checkpoint.load(self._folder / "checkpoint")
            if old > checkpoint.size:
                seen = f"{self.party.name} has seen {old:,} entries of this ledger, which has {checkpoint.size:,}"
                raise LedgerError(f"{seen}: an older copy was put back", "Keep this ledger, and start another folder.")
            reply = self._submit(old, checkpoint)
            if reply.status == HTTPStatus.CONFLICT and re.fullmatch(rb"[0-9]{1,19}\n", reply.body):
                old = int(reply.body)
                continue
            voucher = self._cosigned(checkpoint, reply)
            self._known = checkpoint.size
            if place:
                self.shelf.folder.mkdir(parents=True, exist_ok=True)
                place.save(self.shelf.folder)
            return voucher
        raise LedgerError(f"{self.party.name} keeps answering with another size")

    def _submit(self, old: int, checkpoint: Checkpoint) -> ThirdPartyReply:
        proof = self._proof(old, checkpoint.size) if 0 < old < checkpoint.size else []
        hashes = "".join(f"{b64encode(each).decode()}\n" for each in proof)
        return self.party.request("/add-checkpoint", f"old {old}\n{hashes}\n{checkpoint.note}".encode())

    def _proof(self, old: int, new: int) -> list[bytes]:
        """Reads only the entries since the last cosignature, if its bookmark is still good."""
        path = merkle.prove_consistency(old, new)
        if (place := _bookmark_in(self.shelf.folder)) and place.tree.size <= old:
            with suppress(Break, LookupError):
                return self._roots(place, path, new)
        start = LedgerStart.of(self._folder)
        if start.tree.size > old:
            raise LedgerError(f"{self.party.name} last saw entries that were pruned since", "Start another folder.")
        try:
            return self._roots(Bookmark(start.tree, start.prev, start.tree.size, 0), path, new)
        except (Break, LookupError):
            raise LedgerError(f"{self._folder} doesn't match its checkpoint", "Run `governed ledger verify`.") from None

    def _roots(self, place: Bookmark, path: list[merkle.Span], size: int) -> list[bytes]:
        roots = merkle.SpanRoots(place.tree, path)
        for batch in walk_from(self._folder, place.tree.size, place.prev, place.segment, place.offset, size):
            roots.add_leaves(batch.leaves)
        return [roots.of(span) for span in path]

    def _cosigned(self, checkpoint: Checkpoint, reply: ThirdPartyReply) -> Voucher:
        name = self.party.name
        if reply.status in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
            advice = f"Ask its keeper to enrol the key, and if need be the origin {checkpoint.origin}."
            raise LedgerError(f"{name} doesn't take this ledger: {reply}", advice)
        if reply.status == HTTPStatus.UNPROCESSABLE_ENTITY:
            (self.shelf.folder / "frontier").unlink(missing_ok=True)  # in case the fault is the bookmark's
            raise LedgerError(f"{name} has seen another history of this ledger", "Keep it, and start another folder.")
        with suppress(InputError, ValueError):
            if reply.status == HTTPStatus.OK:
                note = Note.parse(str(checkpoint.note) + reply.body.decode())
                if note.text == checkpoint.note.text and len(note.signatures) > len(checkpoint.note.signatures):
                    return Voucher(replace(checkpoint, note=note))
        raise LedgerError(f"{name} gave no cosignature: {reply}")


def fetch_list(url: str) -> WitnessList:
    """Only our own witness has one."""
    party = ThirdParty("witness", url)
    try:
        reply = party.request("/ledgers", limit="WITNESS_LIST_BYTES")
    finally:
        party.close()
    if reply.status != HTTPStatus.OK:
        raise LedgerError(f"{party.name} gave no list of ledgers: {reply}", "Only `governed witness serve` has one.")
    return WitnessList.parse(reply.body.decode(errors="replace"))


def _bookmark_in(folder: Path) -> Bookmark | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return Bookmark.load(folder)
    return None
