"""Guardrails: your own checks on what goes into a run and what comes out of it."""

from __future__ import annotations

from typing import Any

from governed.guard.interceptors import Answer
from governed.tools.context import Context


class Guardrail:
    """Override either, sync or async, and answer as an interceptor does. One that raises denies.

    `Deny` ends the run, `ProceedWith` goes on with another value, and `Substitute` gives the run's output.
    """

    def check_input(self, ctx: Context, input: Any) -> Answer:
        """Before any model sees the input."""
        return None

    def check_output(self, ctx: Context, output: Any) -> Answer:
        """Before anyone sees the output. So that this holds, none of the run's text is streamed."""
        return None
