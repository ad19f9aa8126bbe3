"""Where notices go. An address is the operator's setting: nothing in a run can choose or change one."""

from __future__ import annotations

import json
import os
from abc import ABC, abstractmethod
from datetime import UTC, datetime
from hashlib import sha256
from urllib.parse import urlsplit

from governed.errors import InputError, missing_extra
from governed.formats.text import inert
from governed.ledger.entry import time_text
from governed.runtime.state.outbox import Notice

SECRET_VARIABLE = "GOVERNED_WEBHOOK_SECRET"
_SLACK_CHARACTERS = 3_000  # in a section's text


class NoticeReceiver(ABC):
    def __init__(self, url: str) -> None:
        self._url = checked_url(url, "a receiver of notices")

    def __repr__(self) -> str:
        """Without the path, which may be the secret."""
        return f"{type(self).__name__}({urlsplit(self._url).hostname})"

    @abstractmethod
    def _request(self, notice: Notice, link: str | None) -> tuple[dict[str, str], str]:
        """The headers and the JSON body."""


class Webhook(NoticeReceiver):
    """Gets a signed request, by https://www.standardwebhooks.com. `secret` defaults to GOVERNED_WEBHOOK_SECRET."""

    def __init__(self, url: str, secret: str | None = None) -> None:
        super().__init__(url)
        try:
            import standardwebhooks
        except ImportError:
            raise missing_extra("notices", "a webhook") from None
        secret = (secret or os.environ.get(SECRET_VARIABLE, "")).strip()
        advice = f"Set {SECRET_VARIABLE} to `whsec_` and then the output of `openssl rand -base64 32`."
        if len(secret.removeprefix("whsec_")) < 32:
            raise InputError(f"{self!r} needs a secret of at least 24 bytes, in base64", advice)
        try:
            self._signer = standardwebhooks.Webhook(secret)
        except Exception:  # the library's own errors have no common class
            raise InputError(f"the secret of {self!r} isn't base64", advice) from None

    def _request(self, notice: Notice, link: str | None) -> tuple[dict[str, str], str]:
        data = notice.data | {"text": notice.text, "link": link}
        body = json.dumps({"type": notice.type, "timestamp": time_text(notice.time), "data": data})
        now = datetime.now(UTC)
        headers = {"webhook-id": notice.id, "webhook-timestamp": str(int(now.timestamp()))}
        return headers | {"webhook-signature": self._signer.sign(notice.id, now, body)}, body


class Slack(NoticeReceiver):
    """An incoming webhook. Nothing that a user or a model wrote becomes a mention, a link or markup."""

    def _request(self, notice: Notice, link: str | None) -> tuple[dict[str, str], str]:
        text = _escaped(inert(notice.text))
        if len(text) > _SLACK_CHARACTERS:
            text = text[: _SLACK_CHARACTERS - 1] + "…"
        blocks = [{"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}]
        if link:
            blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": f"<{_escaped(link)}|Open>"}})
        quiet = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
        return {}, json.dumps({"text": text, "blocks": blocks} | quiet)


def receiver_from(given: NoticeReceiver | str) -> NoticeReceiver:
    """An address is Slack's if its host is, or if it starts with `slack:`."""
    if isinstance(given, NoticeReceiver):
        return given
    if not isinstance(given, str):
        raise InputError(f"`notify` takes addresses, Webhooks and Slacks, not a {type(given).__name__}")
    if given.startswith(("slack:", "https://hooks.slack.com/")):
        return Slack(given.removeprefix("slack:"))
    return Webhook(given)


def name_of_receiver(receiver: NoticeReceiver) -> str:
    """What the state knows it by."""
    return sha256(f"{type(receiver).__name__} {receiver._url}".encode()).hexdigest()[:32]  # noqa: SLF001


def request_to(receiver: NoticeReceiver, notice: Notice, link: str | None) -> tuple[str, dict[str, str], str]:
    """The URL, the headers and the body."""
    headers, body = receiver._request(notice, link)  # noqa: SLF001
    return receiver._url, {"Content-Type": "application/json", **headers}, body  # noqa: SLF001


def checked_url(url: str, what: str) -> str:
    """The error doesn't quote it, since it may be a secret."""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not url.isprintable() or " " in url:
        raise InputError(f"the address of {what} isn't an HTTP or HTTPS URL", "Write it as https://host/path.")
    return url


def _escaped(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
