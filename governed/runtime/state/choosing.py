"""Which store a `state=` names."""

from __future__ import annotations

import os
import re

from governed.errors import InputError, missing_extra
from governed.runtime.state.sqlite.store import SqliteStore
from governed.runtime.state.store import Store

FOLDER = ".governed"  # where a runtime keeps its own files by default

_URL = re.compile(r"^\W*[\w+:]{2,}:[/\\]|^postgres(ql)?:|\bpassword\s*=", re.IGNORECASE)


def open_store(state: Store | str | os.PathLike[str] | None) -> Store:
    """A folder gives the embedded store, and a `postgresql://` URL the shared one. Neither is reached yet."""
    if not isinstance(state, str | os.PathLike | None):
        if not isinstance(state, Store):
            raise InputError(f"the state must be a folder, a PostgreSQL URL or a Store, not {type(state).__name__}")
        return state
    if not is_url(state):
        return SqliteStore(state or os.path.join(FOLDER, "state"))
    from governed.runtime.state.postgres.url import DatabaseUrl

    url = DatabaseUrl(str(state))
    try:
        from governed.runtime.state.postgres.store import PostgresStore
    except ModuleNotFoundError:
        raise missing_extra("postgres", "state in PostgreSQL") from None
    return PostgresStore(url)


def is_url(state: str | os.PathLike[str] | None) -> bool:
    """Or a try at one. As a folder's name, its password would go into the ledger."""
    return bool(state and _URL.search(os.fspath(state)))
