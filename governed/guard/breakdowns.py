"""Where an exception of the application's code goes. Its text may hold anything, so only the log gets all of it."""

from __future__ import annotations

import logging

from governed.formats.text import inert

_log = logging.getLogger("governed")


def log_breakdown(what: str, error: BaseException) -> None:
    _log.error("%s raised %s", inert(what), type(error).__name__, exc_info=error)
