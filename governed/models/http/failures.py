"""What a provider's failure means: one line, the fix, and whether asking again could help."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from governed.errors import ModelError
from governed.models.messages import Usage

LONGEST_WAIT = 60.0  # seconds, whatever `Retry-After` says

# Providers share no error codes, and many servers send only a sentence. So these match a server's own words, which
# choose the advice and whether to ask again, and never what an agent may do.
_FULL_CONTEXT = re.compile(
    r"context[ _](length|window|size)|(prompt|input) is too long|token count.{0,40}exceeds|model token limit", re.I
)
_NO_CREDIT = re.compile(r"insufficient[ _](quota|balance)|credit balance", re.I)
_PASSING = re.compile(r"overloaded|rate.?limit|throttl|unavailable|server_?error|api_error|internal|exhausted", re.I)


class ProviderError(ModelError):
    def __init__(
        self,
        message: str,
        advice: str = "",
        *,
        transient: bool = False,
        wait: float | None = None,
        after_output: bool = False,
        usage: Usage | None = None,
    ) -> None:
        super().__init__(message, advice)
        self.transient = transient  # the same request may succeed later
        self.wait = wait  # as long as the provider asked for
        self.after_output = after_output
        self.usage = usage  # what the failed request cost


class ModelRefusal(Exception):
    """An error that a server sent, as a status or inside a stream, in its own words."""

    def __init__(self, error: Any, status: int | None = None, headers: Mapping[str, str] = {}) -> None:
        super().__init__()
        self.said = _message_of(error)
        self.status = status
        self._whole = str(error)[:10_000]  # codes and types stand under different keys for each provider
        self.wait = _wait_asked(headers, self._whole)
        self._should_retry = headers.get("x-should-retry")

    @property
    def transient(self) -> bool:
        if self._should_retry in ("true", "false"):
            return self._should_retry == "true"
        if self._is_full() or _NO_CREDIT.search(self._whole):
            return False
        if self.status is None:
            return bool(_PASSING.search(self._whole) or re.search(r"'code': '?(429|5\d\d)\b", self._whole))
        return self.status in (408, 409, 429) or (self.status >= 500 and self.status != 501)

    def advice(self, if_turned_down: str, if_unknown: str) -> str:
        if self._is_full():
            return "The context is full. Give the agent a `memory` that shortens it, or use a model with a larger one."
        if _NO_CREDIT.search(self._whole):
            return "Check the account's credit with the provider."
        if self.status == 407:
            return "The proxy wants a name and password. Check the agent's `proxy`."
        if self.status == 401 or re.search(r"api.key", self.said, re.I):
            return if_turned_down
        if self.status == 403:
            return f"The account may not use this model or region, or a firewall refused. {if_turned_down}"
        if "/v1/responses" in self.said:
            return "Set `api: responses`."
        if re.search(r"not support tool|tool.{0,20}not supported", self.said, re.I):
            return "Set `inline_tools: true`, or wrap the model in `InlineTools`."
        if self.status == 404 or re.search(r"model.{0,80}(not found|not exist|invalid)|invalid model", self.said, re.I):
            return if_unknown
        if self.status and 300 <= self.status < 400:
            return "Redirects aren't followed. Set `base_url` to the final address."
        return "Try again later, or give the model a fallback." if self.transient else ""

    def _is_full(self) -> bool:
        return self.status != 429 and bool(_FULL_CONTEXT.search(self._whole))


def _wait_asked(headers: Mapping[str, str], body: str) -> float | None:
    """OpenAI and Anthropic say it in milliseconds too, and Google in the body alone."""
    if re.fullmatch(r"\d+(\.\d+)?", milliseconds := headers.get("retry-after-ms", ""), re.ASCII):
        return min(float(milliseconds) / 1000, LONGEST_WAIT)
    in_body = re.search(r"'retryDelay': '([\d.]+)s'", body)
    return seconds_to_wait(headers.get("retry-after") or (in_body and in_body[1]))


def seconds_to_wait(retry_after: str | None) -> float | None:
    """From seconds or a date (RFC 9110, 10.2.3). None for junk."""
    if not retry_after:
        return None
    if re.fullmatch(r"\d+(\.\d+)?", retry_after, re.ASCII):
        return min(float(retry_after), LONGEST_WAIT)
    from email.utils import mktime_tz, parsedate_tz

    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(retry_after):
            return min(max(mktime_tz(date) - time.time(), 0), LONGEST_WAIT)
    return None


def _message_of(error: Any) -> str:
    if isinstance(error, list) and error:
        return _message_of(error[0])
    if isinstance(error, dict):
        for key in ("error", "message", "Message", "detail"):
            if error.get(key):
                return _message_of(error[key])
    return str(error)
