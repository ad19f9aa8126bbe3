"""`LedgerAlarm`: makes a notice of a ledger's failure, since no tool runs until someone has mended it."""

from __future__ import annotations

import logging
import math
import os
import socket
import time
from pathlib import Path

from governed.errors import LedgerError
from governed.runtime.notices.notifier import Notifier
from governed.runtime.state.outbox import Notice

QUIET_SECONDS = 600  # after one notice, however many runs fail meanwhile


class LedgerAlarm:
    """The cause goes only to the log, since a signer's error may hold anything."""

    def __init__(self, notifier: Notifier, folder: Path) -> None:
        self._notifier = notifier
        self._folder = str(folder)
        self._last_raised = -math.inf

    def __call__(self, error: LedgerError) -> None:
        if time.monotonic() < self._last_raised + QUIET_SECONDS:
            return
        self._last_raised = time.monotonic()
        logging.getLogger("governed").error("%s", error.message)
        host = socket.gethostname()
        notice = Notice(
            id=f"{os.urandom(8).hex()}-failing",
            type="ledger.failing",
            time=time.time(),
            text=f"The ledger {self._folder} on {host} is failing, so no tool runs there. The log says why.",
            data={"host": host, "ledger": self._folder},
        )
        self._notifier.post_soon(notice)
