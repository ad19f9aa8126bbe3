"""The tables, as numbered steps. A released step never changes; a later release adds one."""

from __future__ import annotations

from asyncpg import Connection

from governed.errors import StateError
from governed.runtime.state.approval_schema import approval_steps
from governed.runtime.state.operating_schema import operating_steps

STEPS = (
    """
    CREATE TABLE governed.deployment AS SELECT left(gen_random_uuid()::text, 8) AS id, gen_random_uuid() AS salt;

    CREATE TABLE governed.holds (name text PRIMARY KEY, session bigint NOT NULL, token bigint NOT NULL);

    CREATE TABLE governed.journals (run text PRIMARY KEY, owner text NOT NULL, thread text, turns integer NOT NULL);
    CREATE TABLE governed.rows (
        run text REFERENCES governed.journals ON DELETE CASCADE, number integer, content bytea NOT NULL,
        PRIMARY KEY (run, number));

    CREATE TABLE governed.turns (
        owner text, thread text, number integer, run text NOT NULL UNIQUE, labels text[] NOT NULL, content bytea,
        PRIMARY KEY (owner, thread, number));
    CREATE TABLE governed.vectors (run text, digest text, vector real[] NOT NULL, PRIMARY KEY (run, digest));

    CREATE TABLE governed.approvals (
        call text PRIMARY KEY, number bigserial, root text NOT NULL, requester text, digest text NOT NULL,
        request bytea NOT NULL, answer bytea, signalled boolean NOT NULL DEFAULT false);
    CREATE INDEX ON governed.approvals (root);
    CREATE INDEX ON governed.approvals (root) WHERE answer IS NOT NULL AND NOT signalled;

    CREATE TABLE governed.jobs (
        run text PRIMARY KEY, manifest text NOT NULL, owner text NOT NULL, request bytea NOT NULL, result bytea,
        waiting text[] NOT NULL DEFAULT '{}', cancelled boolean NOT NULL DEFAULT false, ended timestamptz);

    CREATE TABLE governed.workers (origin text PRIMARY KEY, name text NOT NULL, seen timestamptz NOT NULL);
    """,
    ";".join(
        approval_steps(
            schema="governed.",
            serial="bigserial PRIMARY KEY",
            request="convert_from(request, 'UTF8')",
            answer="convert_from(answer, 'UTF8')",
            order="number",
        )
    ),
    """
    CREATE TABLE governed.charges (
        counter text COLLATE "C", at bigint, amount numeric NOT NULL, total numeric NOT NULL, call text NOT NULL,
        PRIMARY KEY (counter, at));
    CREATE INDEX ON governed.charges (call);
    CREATE TABLE governed.secret AS SELECT uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()) AS key;

    CREATE TABLE governed.thread_calls (
        call text PRIMARY KEY, number bigserial, owner text NOT NULL, thread text NOT NULL, root text NOT NULL,
        tool text NOT NULL, content text);
    CREATE INDEX ON governed.thread_calls (owner, thread);
    """,
    ";".join(operating_steps("governed.")),
)
_LOCK = 0x676F7665726E6564  # "governed"


async def migrate(connection: Connection) -> None:
    """Take the steps that are due, all or none. With none due, it needs no right to create anything."""
    async with connection.transaction():
        await connection.execute("SELECT pg_advisory_xact_lock($1)", _LOCK)  # replicas may start at once
        if not await connection.fetchval("SELECT true FROM pg_namespace WHERE nspname = 'governed'"):
            await connection.execute("CREATE SCHEMA governed")
        if not await connection.fetchval(
            "SELECT true FROM pg_tables WHERE schemaname = 'governed' AND tablename = 'migrations'"
        ):
            await connection.execute("CREATE TABLE governed.migrations (version integer PRIMARY KEY, time timestamptz)")
        version = await connection.fetchval("SELECT coalesce(max(version), 0) FROM governed.migrations")
        if version > len(STEPS):
            raise StateError(f"the state in the database is version {version}, which is newer", "Upgrade Governed.")
        for number, step in enumerate(STEPS[version:], version + 1):
            await connection.execute(step)
            await connection.execute("INSERT INTO governed.migrations VALUES ($1, now())", number)
