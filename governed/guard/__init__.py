"""The one door to every executor.

`guard` takes each call through the eight steps, as the values in `stages`. `approval_step` is step 6, `execution` steps
7 and 8, and `recording` writes the entries. `scope`, `tally` and `meter` are what a decision knows of its run.
"""

from governed.guard.approvals import Approval, ApprovalRequest
from governed.guard.interceptors import Deny, Interceptor, Proceed, ProceedWith, Substitute
from governed.guard.outcome import Outcome
from governed.guard.standalone import Guard

__all__ = [
    "Approval",
    "ApprovalRequest",
    "Deny",
    "Guard",
    "Interceptor",
    "Outcome",
    "Proceed",
    "ProceedWith",
    "Substitute",
]
