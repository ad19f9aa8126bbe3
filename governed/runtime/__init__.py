"""Runs: starting, streaming, pausing and resuming them, and the state that outlives them.

`runtime` is the public face of `engine`. `state` keeps journals, threads and approvals, `approvals` asks people,
`notices` tells them, `dry_run` decides calls without running them, and `operating` has the operator's controls.
"""

from governed.runtime.approvals.terminal import ask_on_terminal
from governed.runtime.default import run, run_sync
from governed.runtime.dry_run.replay import Difference, Replay
from governed.runtime.handle import Handle
from governed.runtime.notices.receivers import Slack, Webhook
from governed.runtime.operating.halts import Halt
from governed.runtime.quotas import Quota
from governed.runtime.runtime import Runtime

__all__ = [
    "Difference",
    "Halt",
    "Handle",
    "Quota",
    "Replay",
    "Runtime",
    "Slack",
    "Webhook",
    "ask_on_terminal",
    "run",
    "run_sync",
]
