"""The gate against `decide` on random pairs of conditions and limits. A missed widening or a false witness stops it.

python -m benchmarks.business_gate [PAIRS] [PROCESSES] [FIRST]
"""

import sys
import time
from collections import Counter
from multiprocessing import Pool
from statistics import quantiles

from tests.review.business_pairs import KINDS, check

RESULTS = ("safe", "proven", "count lost", "unproven")


def timed(seed):
    began = time.process_time()
    return check(seed), time.process_time() - began


def print_table(counts, seconds):
    print(f"\n| Pairs | {' | '.join(map(str.capitalize, RESULTS))} |\n|---|--:|--:|--:|--:|")
    for kind in KINDS:
        print(f"| {kind} | {' | '.join(f'{counts[kind, result]:,}' for result in RESULTS)} |")
    unproven = sum(counts[kind, "unproven"] for kind in KINDS) / len(seconds)
    cuts = quantiles(seconds, n=100)
    print(f"{len(seconds):,} pairs, {unproven:.2%} unproven. CPU time for a pair and its check:", end=" ")
    print(f"median {cuts[49] * 1e3:.0f} ms, 99% {cuts[98] * 1e3:.0f} ms, most {max(seconds):.1f} s.", flush=True)


def main(pairs=100_000, processes=1, first=0):
    counts, seconds = Counter(), []
    with Pool(processes) as pool:
        for result, took in pool.imap(timed, range(first, first + pairs), chunksize=50):
            counts[result] += 1
            seconds.append(took)
            if len(seconds) % 5_000 == 0 or len(seconds) == pairs:
                print_table(counts, seconds)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
