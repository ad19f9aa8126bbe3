"""The migration, in both stores, from version 1's requests to cases, with the outbox and served runs' results.

It has been released, and so never changes. Each old row is kept whole, and becomes a case when it is first read.
"""

from __future__ import annotations


def approval_steps(*, schema: str, serial: str, request: str, answer: str, order: str) -> tuple[str, ...]:
    """The arguments are each database's own words."""
    return (
        f"ALTER TABLE {schema}approvals RENAME TO requests",
        f"""CREATE TABLE {schema}approvals (
            number {serial}, call text NOT NULL UNIQUE, revision integer NOT NULL DEFAULT 0, id text,
            root text NOT NULL, agent text, tenant text, owner text, thread text, tool text, needs text, audience text,
            waiting integer NOT NULL DEFAULT 1, surface text, due integer NOT NULL DEFAULT 0, signalled text,
            attend double precision NOT NULL DEFAULT 0, search text, content text NOT NULL)""",
        f"""INSERT INTO {schema}approvals (call, root, owner, content)
            SELECT call, root, requester,
                   '{{"version":1,"request":' || {request} || ',"answer":' || coalesce({answer}, 'null') || '}}'
            FROM {schema}requests ORDER BY {order}""",
        f"DROP TABLE {schema}requests",
        f"CREATE INDEX approvals_of_root ON {schema}approvals (root)",
        f"CREATE INDEX approvals_of_audience ON {schema}approvals (tenant, agent, audience, waiting, number)",
        f"CREATE INDEX approvals_of_owner ON {schema}approvals (owner, agent, waiting, number)",
        f"CREATE INDEX approvals_of_thread ON {schema}approvals (owner, thread) WHERE waiting = 1",
        f"CREATE INDEX approvals_to_attend ON {schema}approvals (attend)",
        f"CREATE INDEX approvals_due ON {schema}approvals (surface, agent) WHERE due = 1",
        f"CREATE TABLE {schema}manifests (hash text PRIMARY KEY, content text NOT NULL)",
        f"""CREATE TABLE {schema}outbox (
            number {serial}, receiver text NOT NULL, id text NOT NULL, root text NOT NULL, tries integer NOT NULL,
            due double precision NOT NULL, content text NOT NULL, UNIQUE (receiver, id))""",
        f"CREATE INDEX outbox_due ON {schema}outbox (receiver, due, number)",
        f"""CREATE TABLE {schema}results (
            number {serial}, run text NOT NULL UNIQUE, owner text NOT NULL, agent text NOT NULL, thread text NOT NULL,
            surface text NOT NULL, task text NOT NULL, ended double precision, content text NOT NULL)""",
        f"CREATE INDEX results_of_owner ON {schema}results (owner, agent, number)",
        f"CREATE INDEX results_of_task ON {schema}results (task)",
        f"CREATE INDEX results_ended ON {schema}results (ended)",
    )
