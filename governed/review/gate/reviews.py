"""Reviews: signed notes, each over one step of one agent. docs/reviews.md has both versions of the format."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

from governed.errors import InputError
from governed.formats.durable_files import replace_file
from governed.formats.notes import Note, Signer
from governed.formats.text import read_text
from governed.manifest import Manifest
from governed.manifest.permissions import permissions_digest

FOLDER = "reviews"
_NOTHING = "none"
_HASH = "sha256:[0-9a-f]{64}"
_VERSION_1 = re.compile(rf"governed review v1\n(?P<agent>.+)\n(?P<old>{_HASH}|none)\n(?P<new>{_HASH})\n")
_VERSION_2 = re.compile(
    rf"governed review v2\nagent (?P<agent>.+)\nold (?P<old>{_HASH}|none)\nnew (?P<new>{_HASH})\n"
    rf"manifest (?P<manifest>{_HASH})\nbase (?P<base>[0-9a-f]{{40,64}}|none)\n"
    r"time (?P<time>\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)\n(?:github (?P<login>[\w-]+) \S+ [0-9a-f]{40,64}\n)?"
)


@dataclass(frozen=True, slots=True)
class ReviewedStep:
    """What a review vouches for. `old` is None for a new agent."""

    old: Manifest | None
    new: Manifest


@dataclass(frozen=True, slots=True)
class GitHubApproval:
    login: str
    pull_request: str  # OWNER/REPOSITORY#NUMBER
    commit: str
    time: datetime


@dataclass(frozen=True, slots=True)
class Review:
    """In version 1, which has no `time`, `old` and `new` are hashes. Since then they are digests of permissions."""

    agent: str
    old: str | None
    new: str
    manifest: str  # the hash of the one that the reviewer was shown
    base: str | None  # the commit that it was compared with
    time: datetime | None
    login: str | None  # the CI signed it, for this person's approval on GitHub
    note: Note
    file: str

    @classmethod
    def parse(cls, text: str, file: str) -> Review:
        try:
            note = Note.parse(text)
        except InputError as error:
            raise InputError(f"{file}: {error.message}", "Sign it again with `governed manifest approve`.") from None
        if not (found := _VERSION_2.fullmatch(note.text) or _VERSION_1.fullmatch(note.text)):
            raise InputError(f"{file}: this note isn't a review", "If a newer release wrote it, upgrade Governed.")
        fields = {name: value for name, value in found.groupdict().items() if value not in (None, _NOTHING)}
        try:
            time = datetime.fromisoformat(fields["time"]) if "time" in fields else None
        except ValueError:
            raise InputError(f"{file}: the review's time isn't one") from None
        old, new, base = fields.get("old"), found["new"], fields.get("base")
        login = found.groupdict().get("login")
        return cls(found["agent"], old, new, fields.get("manifest", new), base, time, login, note, file)

    def is_of(self, manifest: Manifest) -> bool:
        return (self.agent, self.new) == (manifest.name, self._name_for(manifest))

    def covers(self, step: ReviewedStep) -> bool:
        return self.is_of(step.new) and self.old == (step.old and self._name_for(step.old))

    def _name_for(self, manifest: Manifest) -> str:
        return manifest.hash if self.time is None else permissions_digest(manifest)


def read_reviews(folder: str | os.PathLike[str] = FOLDER) -> list[Review]:
    """Every `.note` file in the folder, which needn't exist. No signature is checked yet."""
    return [Review.parse(read_text(file), str(file)) for file in sorted(Path(folder).glob("*.note"))]


def kept_manifest(folder: str | os.PathLike[str], manifest_hash: str) -> Path:
    """A copy of what was reviewed, with which a runtime or an auditor compares a later, narrower manifest."""
    return Path(folder, f"{manifest_hash[7:23]}.manifest")


def sign(
    step: ReviewedStep,
    signer: Signer,
    folder: str | os.PathLike[str] = FOLDER,
    base: str | None = None,
    approval: GitHubApproval | None = None,
) -> Path:
    """Each review gets a file of its own, so that two who sign at once have nothing to merge."""
    time, new = (approval.time if approval else datetime.now(UTC)).astimezone(UTC), step.new
    lines = [
        "governed review v2",
        f"agent {new.name}",
        f"old {permissions_digest(step.old) if step.old else _NOTHING}",
        f"new {permissions_digest(new)}",
        f"manifest {new.hash}",
        f"base {base or _NOTHING}",
        f"time {time:%Y-%m-%dT%H:%M:%SZ}",
        *([f"github {approval.login} {approval.pull_request} {approval.commit}"] if approval else ()),
    ]
    if not _VERSION_2.fullmatch(text := "\n".join(lines) + "\n"):
        raise InputError("the agent's name can't stand in a review")
    agent, who = re.sub(r"[^\w-]", "_", new.name)[:40], approval.login if approval else signer.verifier.id.hex()
    file = Path(folder, f"{agent}-{time:%Y%m%d}-{sha256(text.encode()).hexdigest()[:12]}-{who}.note")
    file.parent.mkdir(parents=True, exist_ok=True)
    replace_file(kept_manifest(folder, new.hash), new.to_json().encode())
    replace_file(file, str(Note(text).signed(signer)).encode())
    return file
