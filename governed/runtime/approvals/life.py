"""The states of an approval, and the moves between them. docs/approvals.md has the same table."""

from __future__ import annotations

from enum import StrEnum


class ApprovalState(StrEnum):
    WAITING = "waiting"
    APPROVED = "approved"  # by all whom it needs
    REJECTED = "rejected"
    EXPIRED = "expired"  # with no answer, or with an approval that was never used
    WITHDRAWN = "withdrawn"
    TAKEN = "taken"  # by its run, which decides the call again
    RAN = "ran"
    FAILED = "failed"
    DENIED = "denied"
    UNKNOWN = "unknown"  # the call may have taken effect


WAITING, APPROVED, REJECTED, EXPIRED, WITHDRAWN, TAKEN, RAN, FAILED, DENIED, UNKNOWN = ApprovalState

APPROVAL_MOVES: dict[ApprovalState, set[ApprovalState]] = {
    WAITING: {APPROVED, REJECTED, EXPIRED, WITHDRAWN},
    APPROVED: {TAKEN, DENIED, EXPIRED, WITHDRAWN},
    TAKEN: {RAN, FAILED, DENIED, UNKNOWN, TAKEN},  # again, if its process died before the call could start
    **{end: set() for end in (REJECTED, EXPIRED, WITHDRAWN, RAN, FAILED, DENIED, UNKNOWN)},
}
REFUSALS = (REJECTED, EXPIRED, WITHDRAWN)
