"""Reviews: signed notes, each over one agent's name, old hash and new hash."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from governed.errors import InputError
from governed.formats.durable_files import replace_file
from governed.formats.notes import Note, Signer
from governed.formats.text import read_text
from governed.review.gate.trust import Trust

FOLDER = "reviews"
_HEADER = "governed review v1"
_NO_MANIFEST = "none"
_TEXT = re.compile(rf"{_HEADER}\n(.+)\n(sha256:[0-9a-f]{{64}}|{_NO_MANIFEST})\n(sha256:[0-9a-f]{{64}})\n")


@dataclass(frozen=True, slots=True)
class ReviewedStep:
    """What a review vouches for. `old` is None for a new agent."""

    agent: str
    old: str | None
    new: str

    @property
    def text(self) -> str:
        return f"{_HEADER}\n{self.agent}\n{self.old or _NO_MANIFEST}\n{self.new}\n"


@dataclass(frozen=True, slots=True)
class Review:
    step: ReviewedStep
    note: Note
    file: str

    @classmethod
    def load(cls, file: str | os.PathLike[str]) -> Review:
        name, text = os.fspath(file), read_text(file)
        try:
            note = Note.parse(text)
        except InputError as error:
            raise InputError(f"{name}: {error.message}", "Sign it again with `governed manifest approve`.") from None
        if not (found := _TEXT.fullmatch(note.text)):
            raise InputError(f"{name}: this note isn't a review", "If a newer release wrote it, upgrade Governed.")
        return cls(ReviewedStep(found[1], None if found[2] == _NO_MANIFEST else found[2], found[3]), note, name)


def read_reviews(folder: str | os.PathLike[str] = FOLDER) -> list[Review]:
    """Every `.note` file in the folder, which needn't exist. No signature is checked yet."""
    return [Review.load(file) for file in sorted(Path(folder).glob("*.note"))]


def approvers(step: ReviewedStep, reviews: Iterable[Review], trust: Trust) -> list[str]:
    """The trusted reviewers who signed exactly this step. It passes when they reach `trust.threshold`."""
    signers = set()
    for review in reviews:
        if review.step == step:
            try:
                signers.update(review.note.signers(trust.reviewers.values()))
            except InputError:
                continue  # a spoilt note vouches for nothing
    return sorted(name for name, key in trust.reviewers.items() if key in signers)


def strangers(step: ReviewedStep, reviews: Iterable[Review], trust: Trust) -> list[str]:
    """For a message only: nothing vouches for these names."""
    known = {(key.name, key.id) for key in trust.reviewers.values()}
    signatures = (each for review in reviews if review.step == step for each in review.note.signatures)
    return sorted({name for name, signature in signatures if (name, signature[:4]) not in known})


def sign(step: ReviewedStep, signer: Signer, folder: str | os.PathLike[str] = FOLDER) -> Path:
    """Each reviewer gets a file of their own, so that two who sign at once have nothing to merge."""
    if not _TEXT.fullmatch(step.text):
        raise InputError("the agent's name can't stand in a review")
    agent = re.sub(r"[^\w-]", "_", step.agent)[:40]
    old = step.old[7:19] if step.old else "new"
    file = Path(folder, f"{agent}-{old}-{step.new[7:19]}-{signer.verifier.id.hex()}.note")
    file.parent.mkdir(parents=True, exist_ok=True)
    replace_file(file, str(Note(step.text).signed(signer)).encode())
    return file
