"""The files that define an agent. No tool may write them, and the ledger records a digest of those that hold code."""

from __future__ import annotations

import inspect
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from hashlib import sha256

from governed import limits

PACKAGE = os.path.dirname(os.path.abspath(limits.__file__))  # `limits` lies at the top of the package

_declared_in: ContextVar[tuple[str, ...]] = ContextVar("declared_in", default=())


def files_of(things: Iterable[object]) -> set[str]:
    """For functions, classes, instances and paths. Governed's own files are left out: `PACKAGE` stands for them."""
    found = {os.path.abspath(name) for name in map(_file_of, things) if name and os.path.exists(name)}
    return {name for name in found if not name.startswith(PACKAGE + os.sep)}


def with_bytecode(files: Iterable[str]) -> set[str]:
    """Python would run a cached file in place of its source."""
    return {*files, *(os.path.join(os.path.dirname(name), "__pycache__") for name in files if name.endswith(".py"))}


def digest_of_files(files: Iterable[str]) -> str:
    """Of their content alone, so that it is the same wherever they are installed."""
    digests = []
    for name in filter(os.path.isfile, files):
        with open(name, "rb") as stream:
            digests.append(sha256(stream.read()).digest())
    return "sha256:" + sha256(b"".join(sorted(digests))).hexdigest()


def declaring_files() -> tuple[str, ...]:
    """Those that declare what is being built: an agent file and its policies, or else the Python file that calls us."""
    return _declared_in.get() or (calling_file(),)


@contextmanager
def declared_in(*files: str | os.PathLike[str]) -> Iterator[None]:
    """Round building something from an agent file, which comes first."""
    token = _declared_in.set(tuple(map(os.path.abspath, files)))
    try:
        yield
    finally:
        _declared_in.reset(token)


def calling_file() -> str:
    frame = inspect.currentframe()
    while frame and frame.f_back and frame.f_code.co_filename.startswith(PACKAGE + os.sep):
        frame = frame.f_back
    return frame.f_code.co_filename if frame else ""


def _file_of(thing: object) -> str | None:
    if thing is None or isinstance(thing, str | os.PathLike):
        return os.fspath(thing) if thing else None
    while isinstance(thing, partial):
        thing = thing.func
    target = inspect.unwrap(thing) if inspect.isroutine(thing) else thing if isinstance(thing, type) else type(thing)
    try:
        return inspect.getfile(target)
    except (TypeError, OSError):
        return None
