"""A pull request, as a GitHub Actions job sees it: who approves of its head commit, and our one comment on it."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import httpx

from governed.errors import InputError
from governed.formats.text import inert, read_text
from governed.review.gate.reviews import GitHubApproval

_MARKER = "<!-- governed gate -->"
_MOST_CHARACTERS = 65_536  # of a comment
_MOST_PAGES = 100
_VERDICTS = ("APPROVED", "CHANGES_REQUESTED", "DISMISSED")  # a later comment leaves a person's verdict as it was


@dataclass(frozen=True)
class PullRequest:
    """Each method raises `InputError` if GitHub doesn't answer as it should."""

    api: str
    repository: str
    number: int
    head: str
    opener: str
    token: str = field(repr=False)

    @classmethod
    def of_this_job(cls) -> PullRequest:
        names = ("GITHUB_API_URL", "GITHUB_REPOSITORY", "GITHUB_EVENT_PATH", "GITHUB_TOKEN")
        if missing := [name for name in names if not os.environ.get(name)]:
            raise InputError(f"--github needs the variable {missing[0]}", "Use it in a GitHub Actions job.")
        api, repository, event, token = (os.environ[name] for name in names)
        try:
            pull = json.loads(read_text(event, "MANIFEST_BYTES"))["pull_request"]
            head, opener = pull["head"]["sha"], pull["user"]["login"]
            return cls(api.rstrip("/"), repository, int(pull["number"]), head, opener, token)
        except (ValueError, LookupError, TypeError):
            advice = "Run it on `pull_request` and `pull_request_review`."
            raise InputError("--github needs the event of a pull request", advice) from None

    def approvals(self) -> list[GitHubApproval]:
        """Of each person whose latest verdict is an approval of this very commit. GitHub lists the oldest first."""
        reviews = (each for each in self._pages(f"pulls/{self.number}/reviews") if each["user"])
        latest = {each["user"]["login"]: each for each in reviews if each["state"] in _VERDICTS}
        name = f"{self.repository}#{self.number}"
        return [
            GitHubApproval(login, name, self.head, datetime.fromisoformat(review["submitted_at"]))
            for login, review in latest.items()
            if review["state"] == "APPROVED" and review["commit_id"] == self.head
        ]

    def authors(self) -> set[str]:
        """Their logins, in lower case with `@` in front. To merge the base in makes no author."""
        commits = (each for each in self._pages(f"pulls/{self.number}/commits") if len(each["parents"]) < 2)
        logins = [self.opener, *(each["author"]["login"] for each in commits if each["author"])]
        return {f"@{login.lower()}" for login in logins}

    def comment(self, markdown: str) -> bool:
        """Writes our comment, or writes it anew. False if a later push has made this report an old one."""
        if self._ask("GET", self._url(f"pulls/{self.number}")).json()["head"]["sha"] != self.head:
            return False
        body = {"body": _fitted(f"{_MARKER}\n{markdown}\n\n<sub>For commit {self.head[:12]}.</sub>")}
        for each in self._pages(f"issues/{self.number}/comments"):
            # Anyone can write the marker, and could then edit what we put in their comment.
            if (each["user"] or {}).get("type") == "Bot" and (each.get("body") or "").startswith(_MARKER):
                self._ask("PATCH", self._url(f"issues/comments/{int(each['id'])}"), body)
                return True
        self._ask("POST", self._url(f"issues/{self.number}/comments"), body)
        return True

    def _url(self, path: str) -> str:
        return f"{self.api}/repos/{self.repository}/{path}"

    def _pages(self, path: str) -> Iterator[Any]:
        url = self._url(f"{path}?per_page=100")
        for _ in range(_MOST_PAGES):
            response = self._ask("GET", url)
            yield from response.json()
            if "next" not in response.links:
                return
            if not (url := response.links["next"]["url"]).startswith(f"{self.api}/"):
                raise InputError("GitHub's next page is at another address, to which the token doesn't go")
        raise InputError(f"GitHub lists more than {_MOST_PAGES} pages of {path}")

    def _ask(self, method: str, url: str, body: object = None) -> httpx.Response:
        headers = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
        headers["Authorization"] = f"Bearer {self.token}"
        try:
            response = httpx.request(method, url, json=body, headers=headers, timeout=30)
        except httpx.HTTPError as error:
            raise InputError(f"GitHub can't be reached: {type(error).__name__}", "Run the job again.") from None
        if not response.is_success:
            advice = "The job needs `pull-requests: write`, which one for a fork doesn't get."
            raise InputError(f"GitHub answered {response.status_code} to {method} {inert(url)}", advice)
        return response


def _fitted(text: str) -> str:
    """The verdict and its reasons come first, so they stay. The warning goes above all, where no cut can hide it."""
    if len(text) <= _MOST_CHARACTERS:
        return text
    warning = f"{_MARKER}\n> **This report is cut short. Read all of it in the job's log before you approve.**\n"
    return (warning + text.removeprefix(_MARKER))[:_MOST_CHARACTERS].rpartition("\n")[0]
