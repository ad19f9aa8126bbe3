"""Names and policies, in each form in which a user may give them."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any
from unicodedata import normalize

from governed.errors import BuildError
from governed.policy.policy import Policy

OnePolicy = Policy | Mapping[str, Any] | str | os.PathLike[str]
Policies = OnePolicy | Sequence[OnePolicy] | None

_NAME = re.compile(r"\w[\w .-]{0,127}(?<![ .])")


def check_name(name: str, what: str) -> str:
    """Returns it in NFC, so that it is the same however it was saved."""
    if not isinstance(name, str) or not _NAME.fullmatch(name := normalize("NFC", name)):
        raise BuildError(f"{name!r:.60} can't name {what}", "Use letters, digits, spaces, `_`, `.` and `-`.")
    return name


def policies_of(given: Policies) -> tuple[Policy, ...]:
    if given is None:
        return ()
    if isinstance(given, Policy):
        return (given,)
    if isinstance(given, Mapping):
        return (Policy.from_dict(given),)
    if isinstance(given, str | os.PathLike):
        return (Policy.load(given),)
    if not isinstance(given, Sequence):
        raise BuildError(f"a policy must be a Policy, a mapping, a file or a list of them, not {type(given).__name__}")
    return tuple(policy for each in given for policy in policies_of(each))
