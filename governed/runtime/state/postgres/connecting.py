"""Opens one connection, as libpq would read the URL, directly or through a pooler."""

from __future__ import annotations

import ssl

import asyncpg
from asyncpg import Connection

from governed.errors import StateError
from governed.runtime.state.postgres.url import DatabaseUrl

CONNECT_SECONDS = 10
STATEMENT_SECONDS = 30
SILENT_SECONDS = 15  # after which the server ends the session of a process that is frozen or cut off

# Set after connecting, since a pooler refuses them at the start. A call whose row was lost would run again.
_SETTINGS = f"SET synchronous_commit = on; SET idle_in_transaction_session_timeout = '{SILENT_SECONDS}s'"
_BACKEND = "SELECT pg_backend_pid()"


async def connect(address: DatabaseUrl) -> Connection:
    connection = await _open(address)
    try:
        await connection.execute(_SETTINGS)
    except BaseException:
        connection.terminate()
        raise
    return connection


async def connect_for_good(address: DatabaseUrl) -> tuple[Connection, int]:
    """A connection that keeps one session of the server, and that session's process id."""
    connection = await _open(address)
    try:
        backend: int = await connection.fetchval(_BACKEND)
        if backend != connection.get_server_pid():  # a pooler made that id up
            await _check_unshared(address, backend)
        await connection.execute(f"{_SETTINGS}; SET idle_session_timeout = '{SILENT_SECONDS}s'")
    except BaseException:
        connection.terminate()
        raise
    return connection, backend


async def has_session(connection: Connection, backend: int) -> bool:
    return bool(await connection.fetchval(_BACKEND, timeout=SILENT_SECONDS) == backend)


async def _check_unshared(address: DatabaseUrl, backend: int) -> None:
    """In transaction mode, the session that has just been used is the next to be handed out."""
    other = await _open(address)
    try:
        is_shared = await has_session(other, backend)
    finally:
        other.terminate()
    if is_shared:
        advice = "Use its session mode, or connect to the database directly."
        raise StateError(f"{address} is behind a pooler that shares sessions, so no lock would hold", advice)


async def _open(address: DatabaseUrl) -> Connection:
    return await asyncpg.connect(
        address.for_driver,
        ssl=ssl.create_default_context() if address.trusts_system_roots else None,
        timeout=address.connect_seconds or CONNECT_SECONDS,
        command_timeout=STATEMENT_SECONDS,
        server_settings={"application_name": address.application},
    )
