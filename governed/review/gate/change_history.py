"""What git knows of a change: who wrote it, and whether a review has been through a merge before."""

from __future__ import annotations

import os
import re
from functools import cached_property
from pathlib import PurePath

from governed.errors import InputError
from governed.formats.notes import Note
from governed.formats.text import decode
from governed.review.gate.reviews import Review
from governed.review.gate.sources import GitRef, run_git


class ChangeHistory:
    """The change is what HEAD has and the base doesn't."""

    def __init__(self, base: GitRef, reviews: str) -> None:
        self._base = base
        self._reviews = reviews
        self._is_tracked = PurePath(os.path.relpath(reviews, base.top)).parts[:1] != ("..",)

    def authors(self) -> set[str]:
        """The addresses that its commits state. To commit a review, or to merge the base in, makes no author."""
        if run_git("rev-parse", "--verify", "HEAD").returncode:
            return set()
        stated = "--format=%x01<%ae>%(trailers:key=Co-authored-by,separator=%x20)"
        log = self._log("--no-merges", "--no-renames", "--name-only", "-z", stated, f"{self._base.commit}..HEAD")
        found: set[str] = set()
        for commit in log.split("\x01"):
            people, *files = commit.split("\0")
            if any(name.strip() and not _is_part_of_a_review(name) for name in files):
                found.update(re.findall(r"<([^<>]*)>", people.lower()))
        return found

    def why_spent(self, review: Review) -> str | None:
        again = "so it needs a new one"
        if review.time is None:  # it could be merged ahead of its change, so the manifest is what tells
            changed = self._log("--format=", "--name-only", "-z", f"-S{review.new}", self._base.commit).split("\0")
            was_merged = any(name.strip().lower().endswith((".json", ".yaml", ".yml")) for name in changed)
            return f"that change has been merged before, {again}" if was_merged else None
        if self._is_tracked and os.path.realpath(review.file) != os.path.abspath(review.file):
            return "it lies behind a link"
        if review.note.text in self._merged_reviews:
            return f"it has been merged before, {again}"
        if self._is_shallow and not (review.base and self._has_history_since(review.base)):
            return "the clone is too shallow to tell whether it has been merged before; use `fetch-depth: 0`"
        return None

    @cached_property
    def _merged_reviews(self) -> set[str]:
        """The text of each that the base has ever held, under any name."""
        if not self._is_tracked:
            return set()
        options = ("--format=", "--raw", "--no-abbrev", "--no-renames", "--full-history", "--root", "-m")
        log = self._log(*options, self._base.commit, "--", self._reviews)
        texts = set()
        for blob in set(re.findall(r'^:\d+ 100\d+ \w+ (\w+) \w\t.*\.note"?$', log, re.MULTILINE | re.IGNORECASE)):
            try:
                texts.add(Note.parse(decode(self._base.output("cat-file", "blob", blob), blob)).text)
            except InputError:
                continue  # it never counted
        return texts

    @cached_property
    def _is_shallow(self) -> bool:
        return self._base.output("rev-parse", "--is-shallow-repository").strip() == b"true"

    def _has_history_since(self, commit: str) -> bool:
        return run_git("merge-base", "--is-ancestor", commit, self._base.commit).returncode == 0

    def _log(self, *arguments: str) -> str:
        settings = ("-c", "log.showSignature=false", "-c", "log.follow=false", "-c", "diff.relative=false")
        return self._base.output(*settings, "log", "--no-textconv", *arguments).decode(errors="replace")


def _is_part_of_a_review(file: str) -> bool:
    return file.endswith((".note", ".manifest"))
