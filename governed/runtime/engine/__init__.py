"""Running one tree of runs.

`engine` checks an order and launches it, `root` holds its journal and its turn in a thread, and `runner` drives each
run of the tree from its first entry to its last. `tree` is what those runs share.

A run's effects pass down a stack: `journalled` answers those that were done before, each `Extension` may wrap the rest,
as `reporting`, `pacing` and the cluster do, and `live` does them.
"""
