"""The file that `-o` names. A slip of the shell's completion must not cost a definition, a key or a ledger."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO, cast

import click

from governed.errors import InputError

output_option = click.option("--output", "-o", metavar="FILE", default="-", help="Default: standard output.")


@contextmanager
def opened_output(file: str, sources: Iterable[str], whole: str = "the ledger", mode: str = "w") -> Iterator[TextIO]:
    """`sources` are the files and folders of the `whole` that the output is made from.

    The file is written in place, so that a link, a pipe or a device stays what it is.
    """
    if file == "-":
        yield sys.stdout
        return
    with open(
        output_path(file, sources, whole), mode, encoding="utf-8", errors="backslashreplace", newline=""
    ) as stream:
        yield cast(TextIO, stream)


def output_path(file: str, sources: Iterable[str], whole: str = "the ledger") -> Path:
    from governed.formats.notes import holds_private_key

    path = Path(file)
    if any(path.resolve().is_relative_to(Path(source).resolve()) for source in sources):
        raise InputError(f"{file} is part of {whole}", "Write it somewhere else.")
    if holds_private_key(path):
        raise InputError(f"{file} is a private key", "Write it somewhere else.")
    if not path.parent.exists():
        path.parent.mkdir(parents=True)
    return path
