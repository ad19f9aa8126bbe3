"""Taking checkpoints to witnesses and authorities, each on a thread of its own, so that no call waits for one."""

from __future__ import annotations

import asyncio
import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from governed.errors import GovernedError, LedgerError
from governed.ledger.checkpoints import Checkpoint
from governed.ledger.vouching.requesting import ThirdParty
from governed.ledger.vouching.vouchers import Voucher, VoucherShelf
from governed.ledger.vouching.witness_client import WitnessClient

CLOSING_SECONDS = 5.0  # for which closing a ledger waits for the last vouchers
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.5, 10.0
_log = logging.getLogger("governed.ledger")


class VoucherSource(Protocol):
    party: ThirdParty
    shelf: VoucherShelf
    interval: float  # the least time between two requests, but for the last

    def fetch(self) -> Voucher: ...


def voucher_sources(folder: Path, witnesses: Sequence[str], authority: str | None) -> list[VoucherSource]:
    sources: list[VoucherSource] = [WitnessClient(folder, url) for url in dict.fromkeys(witnesses)]
    if authority is not None:
        from governed.ledger.vouching.timestamps import AuthorityClient

        sources.append(AuthorityClient(folder, authority))
    return sources


class Couriers:
    """For one process, from a ledger's opening to its closing."""

    def __init__(self, sources: Sequence[VoucherSource], patience: float | None) -> None:
        """`patience` is `max_unwitnessed`, in seconds."""
        self._couriers = [_Courier(source, patience) for source in sources]

    def announce(self, checkpoint: str) -> None:
        size = Checkpoint.parse(checkpoint).size
        for courier in self._couriers:
            courier.announce(size)

    def overdue(self) -> LedgerError | None:
        return next(filter(None, (courier.overdue() for courier in self._couriers)), None)

    async def objection(self) -> LedgerError | None:
        """As `overdue`, but one that has been so since before this process began gets one try first."""
        while any(courier.is_on_first_try and courier.overdue() for courier in self._couriers):
            await asyncio.sleep(0.02)
        return self.overdue()

    def finish(self) -> None:
        deadline = time.monotonic() + CLOSING_SECONDS
        for courier in self._couriers:
            courier.hurry()
        for courier in self._couriers:
            courier.wait_until(deadline)


class _Courier:
    def __init__(self, source: VoucherSource, patience: float | None) -> None:
        self._source, self._patience = source, patience
        self._interval = source.interval if patience is None else min(source.interval, patience / 3)
        self._changed = threading.Condition()
        self._wanted, self._vouched = 0, source.shelf.size()
        self._waiting_since = source.shelf.waiting_since()
        self._is_closing = False
        self._failure: LedgerError | None = None
        self._thread = threading.Thread(target=self._work, name="governed-vouchers", daemon=True)
        self.is_on_first_try = self._waiting_since is not None

    def announce(self, size: int) -> None:
        with self._changed:
            if not self._wanted:
                self._thread.start()
            self._wanted = size
            self._waiting_since = (self._waiting_since or time.time()) if size != self._vouched else None
            self._changed.notify()

    def overdue(self) -> LedgerError | None:
        since, name = self._waiting_since, self._source.party.name
        if since is None or self._patience is None or time.time() - since <= self._patience:
            return None
        cause = self._failure.message if self._failure else f"{name} hasn't answered"
        waited = f"the ledger has gone unwitnessed for over {self._patience:g} s, its max_unwitnessed"
        return LedgerError(f"{waited}: {cause}", "No tool runs until it answers.")

    def hurry(self) -> None:
        with self._changed:
            self._is_closing = True
            self._changed.notify()

    def wait_until(self, deadline: float) -> None:
        if self._wanted:
            self._thread.join(max(deadline - time.monotonic(), 0))
        if self._thread.is_alive():
            self._note_failure(LedgerError(f"{self._source.party.name} didn't answer before the ledger closed"))

    def _work(self) -> None:
        pause, retry, is_last = 0.0, _FIRST_PAUSE_SECONDS, False
        while not is_last:
            with self._changed:
                self._changed.wait_for(lambda: self._is_closing, pause)
                self._changed.wait_for(lambda: self._is_closing or self._waiting_since is not None)
                is_last = self._is_closing
            if self._waiting_since is None or self._deliver():
                pause, retry = self._interval, _FIRST_PAUSE_SECONDS
            else:
                pause, retry = retry, min(2 * retry, _LONGEST_PAUSE_SECONDS)
            self.is_on_first_try = False
        self._source.party.close()

    def _deliver(self) -> bool:
        began, wanted = time.time(), self._wanted
        try:
            self._source.shelf.keep(voucher := self._source.fetch())
        except GovernedError as error:
            self._note_failure(LedgerError(error.message, error.advice))
            return False
        except Exception as error:  # the thread must outlive a full disk
            self._note_failure(LedgerError(f"no voucher of {self._source.party.name} was kept: {error!r}"))
            return False
        with self._changed:
            self._vouched, self._failure = max(voucher.checkpoint.size, wanted), None
            self._waiting_since = began if self._wanted > self._vouched else None
        return True

    def _note_failure(self, failure: LedgerError) -> None:
        if self._failure is None or self._failure.message != failure.message:
            _log.warning("the ledger's last entries have no voucher: %s. %s", failure.message, failure.advice)
        self._failure = failure
        with suppress(OSError):
            self._source.shelf.note_waiting(self._waiting_since or time.time())
