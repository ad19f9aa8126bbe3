"""The exceptions by which a tool tells the guard something other than "I failed"."""

from __future__ import annotations

from governed.errors import ToolError


class EndRun(BaseException):
    """Ends the run from inside a tool, as a child's pause must. `except Exception` in the tool doesn't catch it."""


class Fail(EndRun):
    """A child failed, and its parent fails with it."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class Unanswered(ToolError):
    """The call was sent, and no answer came. Its outcome is `unknown`."""


class HandedBack(Exception):
    """Another framework's tool handed control back to that framework, as to ask a person. It didn't fail."""
