"""What it costs to take a share of a limit, after a thousand calls and after a million, on each store.

python -m benchmarks.counting
"""

import asyncio
import sqlite3
import tempfile
import time
from contextlib import closing
from decimal import Decimal
from statistics import median

from governed.guard.business.business_state import Claim
from governed.runtime.state import open_store
from tests.real.cluster_servers import Postgres, running

SIZES = (1_000, 1_000_000)
# One counter for each size, with a charge of 1 in each microsecond.
FILL = """WITH RECURSIVE n(at) AS (SELECT 1 UNION ALL SELECT at + 1 FROM n WHERE at < {size})
          INSERT INTO {table} SELECT '{size}', at, 1, at, 'call-' || at FROM n"""


async def measure(state, fill):
    """The median for each size, taken in turn. The window holds the later half of the calls."""
    store, times = open_store(state), {size: [] for size in SIZES}
    await store.counters.secret()
    for size in SIZES:
        fill(size)
    for number in range(300):
        for size in SIZES:
            began = time.perf_counter()
            counted = await store.counters.take("new", size, [Claim(str(size), size // 2, Decimal(1))], lambda _: True)
            times[size].append(time.perf_counter() - began)
            assert counted.used == [size // 2 + number]
    await store.aclose()
    return [median(times[size]) for size in SIZES]


def main():
    with tempfile.TemporaryDirectory() as folder, running(Postgres) as postgres:
        url = postgres.new_database()

        def fill_sqlite(size):
            with closing(sqlite3.connect(f"{folder}/state.db")) as database, database:
                database.execute(FILL.format(size=size, table="charges"))

        def fill_postgres(size):
            postgres.sql(url, FILL.format(size=size, table="governed.charges"))

        print("| Store | After 1,000 | After 1,000,000 | Ratio |\n|---|--:|--:|--:|")
        for name, state, fill in (("SQLite", folder, fill_sqlite), ("PostgreSQL", url, fill_postgres)):
            few, many = asyncio.run(measure(state, fill))
            print(f"| {name} | {few * 1e3:.2f} ms | {many * 1e3:.2f} ms | {many / few:.2f} |")


if __name__ == "__main__":
    main()
