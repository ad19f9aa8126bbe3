"""The built-in file tools."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Iterator
from pathlib import Path

from governed import limits
from governed.errors import ToolError
from governed.formats.text import encoding_of, inert
from governed.tools.context import Context, permit_of
from governed.tools.declaring import tool
from governed.tools.markers import EditPath, ReadPath, WritePath
from governed.tools.opening import READ_BYTES, entries_of, explained, make_folder, open_file, shown

_NOT_UTF8 = re.compile(r"[\ud800-\udfff]")  # how Python keeps such bytes
_UNUSABLE_NAME = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_MOST_MATCHES = 200
_LARGEST_FILE = 16 * limits.MIB  # to edit or search


@tool(risk="low", idempotent=True)
def read_file(ctx: Context, path: ReadPath) -> str:
    """Read a text file."""
    with explained(ctx, path), open_file(path, os.O_RDONLY) as file:
        data = file.read(READ_BYTES)
    if (text := _as_text(data)) is None:
        raise ToolError(f"{shown(ctx, path)} isn't a text file")
    return text


@tool(idempotent=True)
def write_file(ctx: Context, path: WritePath, content: str) -> str:
    """Write a text file, replacing what it held. Missing folders are made."""
    data = content.encode()
    with explained(ctx, path):
        _make_parents(path)
        with open_file(path, os.O_WRONLY | os.O_CREAT) as file:
            file.write(data)
            file.truncate()
    return f"Wrote {len(data)} bytes to {shown(ctx, path)}."


@tool
def edit_file(ctx: Context, path: EditPath, old: str, new: str) -> str:
    """Replace one passage of a text file.

    Args:
        old: The text to replace, which must occur exactly once.
        new: The text to put in its place.
    """
    with explained(ctx, path), open_file(path, os.O_RDWR) as file:
        data = file.read(_LARGEST_FILE + 1)
        if len(data) > _LARGEST_FILE or _as_text(data) is None:
            raise ToolError(f"{shown(ctx, path)} is too large, or isn't a text file")
        # All else stays as it was: the encoding, its byte order mark, the line ends, and bytes that aren't valid.
        encoding = _exact_encoding(data)
        errors = "surrogateescape" if encoding == "utf-8" else "surrogatepass"
        text = data.decode(encoding, errors)
        if _NOT_UTF8.search(text) and not (old + new).isascii():
            cause = f"{shown(ctx, path)} isn't UTF-8, so text that isn't ASCII would mix two encodings in it"
            raise ToolError(f"{cause}. It is unchanged.")
        if "\r\n" in text and "\r" not in old + new:
            old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
        if (count := text.count(old) if old else 0) != 1:
            raise ToolError(f"The text to replace occurs {count} times in {shown(ctx, path)}, and must occur once.")
        file.seek(0)
        file.write(text.replace(old, new).encode(encoding, errors))
        file.truncate()
    return f"Edited {shown(ctx, path)}."


@tool(risk="low", idempotent=True)
def list_directory(ctx: Context, path: ReadPath) -> str:
    """List what may be read in a folder. The names of folders end in a slash."""
    permit = permit_of(ctx)
    with explained(ctx, path):
        entries = entries_of(path)
    names = [inert(name) + "/" * is_folder for name, is_folder, _ in entries if permit.may_read(str(path / name))]
    if unusable := sum(bool(_UNUSABLE_NAME.search(name)) for name, _, _ in entries):
        names.append(_left_out(unusable))
    return "\n".join(names) or "The folder holds nothing that may be read."


@tool(risk="low", idempotent=True)
def search_files(ctx: Context, path: ReadPath, text: str) -> str:
    """Find the lines that hold some text, in any letter case, in a file or in all files beneath a folder."""
    wanted, matches, skipped = text.casefold(), [], 0
    unusable: list[str] = []
    with explained(ctx, path):
        for file_path in _files_beneath(ctx, path, unusable):
            try:
                with open_file(file_path, os.O_RDONLY) as file:
                    data = file.read(_LARGEST_FILE + 1)
            except OSError:
                skipped += 1
                continue
            skipped += len(data) > _LARGEST_FILE
            for number, line in enumerate((_as_text(data) or "").splitlines(), 1):
                if wanted in line.casefold():
                    matches.append(f"{inert(shown(ctx, file_path))}:{number}: {line.strip()[:300]}")
                    if len(matches) == _MOST_MATCHES:
                        return "\n".join([*matches, f"[stopped after {_MOST_MATCHES} matches]"])
    notes = [f"[{skipped} files were unreadable, or too large to search to their end]"] if skipped else []
    notes += [_left_out(len(unusable))] if unusable else []
    return "\n".join((matches or ["No matches."]) + notes)


@tool(idempotent=True)
def create_directories(ctx: Context, paths: list[WritePath]) -> str:
    """Make folders, and the folders above them. One that exists is left as it is."""
    report = []
    for path in paths:
        try:
            with explained(ctx, path):
                _make_parents(path)
                report.append(f"{'Made' if make_folder(path) else 'Already there:'} {shown(ctx, path)}")
        except ToolError as error:
            report.append(f"Not made: {error}")
    return "\n".join(report)


def _make_parents(path: Path) -> None:
    """The folders that lead to a granted path come with the grant."""
    for parent in reversed(path.parents[:-1]):
        if not parent.is_dir():
            make_folder(parent)


def _left_out(count: int) -> str:
    return f"[{count} left out, for a name that isn't UTF-8 or holds a control character]"


def _files_beneath(ctx: Context, top: Path, unusable: list[str]) -> Iterator[Path]:
    """Links aren't followed, and a folder that may not be read isn't entered."""
    permit, pending = permit_of(ctx), [top]
    if top.is_file():
        yield pending.pop()
    while pending:
        folder = pending.pop()
        try:
            entries = entries_of(folder)
        except PermissionError:
            if folder == top:
                raise
            continue
        for name, is_folder, is_link in entries:
            if _UNUSABLE_NAME.search(name):
                unusable.append(name)
            elif not is_link and permit.may_read(str(folder / name)):
                if is_folder:
                    pending.append(folder / name)
                else:
                    yield folder / name


def _as_text(data: bytes) -> str | None:
    encoding = encoding_of(data)
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(data)  # the data may end inside a character
    except UnicodeError:
        text = data.decode("cp1252" if encoding == "utf-8-sig" else encoding, "replace")
    return None if "\0" in text else text


def _exact_encoding(data: bytes) -> str:
    """One that keeps a byte order mark as a character."""
    encoding = encoding_of(data).removesuffix("-sig")
    if encoding in ("utf-16", "utf-32"):
        return encoding + ("-le" if data.startswith(codecs.BOM_UTF16_LE) else "-be")
    return encoding
