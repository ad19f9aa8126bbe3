"""The migration, in both stores, that adds halts, unfinished turns, subjects, and what a restore is noticed by."""

from __future__ import annotations


def operating_steps(schema: str) -> tuple[str, ...]:
    return (
        f"CREATE TABLE {schema}halts (id text PRIMARY KEY, announced integer NOT NULL, content text NOT NULL)",
        f"""CREATE TABLE {schema}unfinished (
            run text PRIMARY KEY, owner text NOT NULL, thread text NOT NULL, turns integer NOT NULL,
            time double precision NOT NULL, labels text NOT NULL, content text)""",
        f"CREATE INDEX unfinished_of_thread ON {schema}unfinished (owner, thread, turns)",
        f"CREATE TABLE {schema}retryable (run text PRIMARY KEY, until double precision NOT NULL)",
        f"CREATE INDEX retryable_until ON {schema}retryable (until)",
        f"CREATE TABLE {schema}subjects (digest text, run text, PRIMARY KEY (digest, run))",
        f"CREATE INDEX subjects_of_run ON {schema}subjects (run)",
        f"CREATE TABLE {schema}ledgers (origin text PRIMARY KEY, size bigint NOT NULL)",
        f"CREATE TABLE {schema}outdated (run text PRIMARY KEY)",
        f"CREATE TABLE {schema}cancellations (run text PRIMARY KEY)",
    )
