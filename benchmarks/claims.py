"""The prover against a search of all short runs, on small random agents. A false proof stops it.

python -m benchmarks.claims [AGENTS] [PROCESSES] [FIRST]

Every fifth refutation is also made through a real guard.
"""

import asyncio
import sys
import tempfile
import time
from collections import Counter
from multiprocessing import Pool

from governed import Ledger
from tests.review.claim_models import KINDS, check, confirm

COLUMNS = ("proven", "refuted", "unproven", "of those, false", "not the shortest", "made for real")


def tried(seed):
    found = check(seed)
    status, is_real = found.answer.status, False
    if status == "refuted" and seed % 5 == 0:
        with tempfile.TemporaryDirectory() as folder:
            options = {"ledger": Ledger(f"{folder}/ledger", sync="os"), "state": f"{folder}/state", "workspace": folder}
            is_real = asyncio.run(confirm(found.case, found.answer, **options))
    marks = (status == "unproven" and found.length, found.is_longer, is_real)
    return [
        (found.case.kind, column)
        for column, applies in [(status, True), *zip(COLUMNS[3:], marks, strict=True)]
        if applies
    ]


def main(agents=20_000, processes=1, first=0):
    counts, began = Counter(), time.monotonic()
    with Pool(processes) as pool:
        for done, marks in enumerate(pool.imap(tried, range(first, first + agents), chunksize=20), 1):
            counts.update(marks)
            if done % 1_000 == 0 or done == agents:
                print(f"\n| Claims | {' | '.join(map(str.capitalize, COLUMNS))} |\n|---|{'--:|' * len(COLUMNS)}")
                for kind in KINDS:
                    print(f"| `{kind}` | {' | '.join(f'{counts[kind, column]:,}' for column in COLUMNS)} |")
                print(f"{done:,} agents in {time.monotonic() - began:.0f} s, and no false proof.", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
