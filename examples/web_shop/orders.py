"""The shop's database, of which each tenant has its own, and the tools that use it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from governed import Context, Principal, ToolError, tool

FOLDER = Path(".governed", "shops")
SAMPLE = [("A1", "mina", "Kettle", "pending"), ("A2", "mina", "Lamp", "delivered"), ("B1", "otto", "Lamp", "pending")]


def create_shop(tenant: str) -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(FOLDER / f"{tenant}.db")) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS orders (id PRIMARY KEY, customer, item, status)")
        database.executemany("INSERT OR IGNORE INTO orders VALUES (?, ?, ?, ?)", SAMPLE)


def session_of(principal: Principal) -> Iterator[sqlite3.Connection]:
    """A run's `ctx.deps`. It is closed when the run ends or pauses, and opened anew when it goes on.

    Each statement commits, so a change is there for the next call's rules as soon as the order's lock is free.
    """
    file = FOLDER / f"{principal.tenant}.db"
    with closing(sqlite3.connect(file, isolation_level=None, check_same_thread=False)) as session:
        session.row_factory = sqlite3.Row
        yield session


@tool(idempotent=True)
def list_orders(ctx: Context) -> list[dict[str, Any]]:
    """The customer's orders."""
    return [dict(row) for row in ctx.deps.execute("SELECT * FROM orders WHERE customer = ?", [ctx.principal.id])]


@tool(idempotent=True)
def get_order(ctx: Context, order_id: str) -> dict[str, Any]:
    """One order."""
    if row := ctx.deps.execute("SELECT * FROM orders WHERE id = ?", [order_id]).fetchone():
        return dict(row)
    raise ToolError("There is no such order.")


@tool(risk="high")
def cancel_order(ctx: Context, order_id: str) -> str:
    """Cancel an order."""
    ctx.deps.execute("UPDATE orders SET status = 'cancelled' WHERE id = ?", [order_id])
    return "Cancelled."
