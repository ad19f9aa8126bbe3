"""Every error that Governed raises on purpose: one line in the user's words, with advice kept apart."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

__all__ = [
    "BuildError",
    "GovernedError",
    "InputError",
    "LedgerError",
    "ModelError",
    "RefusedError",
    "StateError",
    "ToolError",
]


class GovernedError(Exception):
    """`message` says what is wrong and where; `advice` says what to do about it."""

    def __init__(self, message: str, advice: str = "") -> None:
        super().__init__(message, advice)
        self.message = message
        self.advice = advice

    def __str__(self) -> str:
        return f"{self.message}\n{self.advice}" if self.advice else self.message


class InputError(GovernedError):
    """Something that the caller supplied can't be used."""


class Whereabouts(NamedTuple):
    """What a `BuildError`'s message says of its place, for code that would add to that."""

    line: int = 0  # of the file that the message starts with; 0 if it names none
    key: str = ""  # the setting that is at fault


class BuildError(InputError):
    """A definition can't work, whether it was written in Python or in a file."""

    def __init__(self, message: str, advice: str = "", _where: Whereabouts | None = None) -> None:
        super().__init__(message, advice)
        self._where = _where or Whereabouts()


def whereabouts(error: BuildError) -> Whereabouts:
    return error._where  # noqa: SLF001


class RefusedError(GovernedError):
    """A run wasn't started or resumed: its manifest isn't the pinned one, a quota is spent, or it runs already."""


class LedgerError(GovernedError):
    """The ledger can't be written or read. No tool runs without its record."""


class StateError(GovernedError):
    """Stored threads, runs or approvals can't be read or written."""


class ModelError(GovernedError):
    """The model couldn't be reached, or its reply can't be used."""


class ToolError(GovernedError):
    """Raise this in a tool to give the model an error in exactly these words.

    `no_effect=True` says that nothing was done, so the call gives back its share of each limit.
    """

    no_effect = False

    def __init__(self, message: str, advice: str = "", *, no_effect: bool = False) -> None:
        super().__init__(message, advice)
        self.no_effect = no_effect


def suggest(word: str, known: Iterable[str]) -> str:
    """Advice for a name that doesn't exist: the nearest that does, or else the choices."""
    from difflib import get_close_matches

    choices = sorted(known)
    if nearest := get_close_matches(word[:100].lower(), choices, n=1):
        return f"Did you mean `{nearest[0]}`?"
    more = f", or {len(choices) - 50} more" if len(choices) > 50 else ""
    return f"Choose from: {', '.join(choices[:50])}{more}." if choices else "There is none to choose from."


def missing_extra(extra: str, feature: str) -> InputError:
    return InputError(f"{feature} needs the `{extra}` extra: run `pip install '.[{extra}]'` in a checkout of Governed")
