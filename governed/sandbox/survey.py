"""Which places Landlock can grant whole. It has no denies or patterns, so the rest of a grant is left to `file_calls`.

For reading, a folder that holds something denied is taken apart: its other entries are granted one by one. For writing,
a folder in which something denied *could* be made isn't granted to Landlock at all.
"""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable
from functools import lru_cache

from governed.policy.decide import ALLOW, Decision, decide_path
from governed.policy.facts import PathFact
from governed.policy.layer import Layer
from governed.policy.paths import Names, Workspace, names_of
from governed.policy.regions import Span, denies_of, grant_spans, within
from governed.policy.rules import Rules

_NEVER = ("/proc", "/sys", "/dev")
_MOST_ENTRIES = 20_000  # looked at before a start. What is left is decided file by file, which is only slower.


class Survey:
    def __init__(self, layers: tuple[Layer, ...], workspace: Workspace, *, may_write: bool) -> None:
        self.workspace = workspace
        self.may_write = may_write
        self.readable: list[str] = []
        self.writable: list[str] = []
        self.needs_runtime: set[str] = set()  # "read" or "write", if a grant is one that Landlock can't express
        self._rules = Rules("", "", None, (), layers)
        self._denied = [Span.of(text, workspace, deny=True).folded() for text in denies_of(layers)]
        self._closed = {
            access: [span.start for span in self._denied] + [_folded(path) for path in (*protected, *_NEVER)]
            for access, protected in (("read", workspace.unreadable), ("write", workspace.unwritable))
        }
        self._entries_left = _MOST_ENTRIES

        reads = grant_spans(layers, "read", workspace)
        self.read_roots = self._roots("read", reads)  # in these, only what is denied can't be read
        for root in self.read_roots:
            self.readable += self._carve(root, self._closed["read"], patterns=True)
        for root in self._roots("write", grant_spans(layers, "write", workspace)) if may_write else ():
            if self._can_write_all(root, reads):
                self.writable.append(root)
            else:
                self.needs_runtime.add("write")

    def allows(self, access: str, given: str, resolved: str) -> bool:
        if is_beneath(resolved, _NEVER) or (access == "write" and not self.may_write):
            return False
        return self.decide(access, given, resolved).verdict is ALLOW

    def decide(self, access: str, given: str, resolved: str) -> Decision:
        return decide_path(self._rules, self.workspace, PathFact("", access, given, resolved))

    def leads_to_closed(self, path: str, access: str) -> bool:
        """Whether a deny or the runtime names a place at or beneath this one, existing or not."""
        names = _folded(path)
        return any(within(place, names) for place in self._closed[access])

    def system(self, places: Iterable[str]) -> list[str]:
        """These, without the workspace and the places that are closed by name. Patterns don't apply in them."""
        named = [span.start for span in self._denied if span.whole] + [*map(_folded, self.workspace.unreadable)]
        top = _folded(self.workspace.root)
        found = []
        for root in places:
            names = _folded(root)
            closed = [*named, top] if within(top, names) else named
            if not any(within(names, place) for place in closed):
                self._entries_left = _MOST_ENTRIES
                found += self._carve(root, closed, patterns=False)
        return found

    def _roots(self, access: str, grants: list[list[Span]]) -> list[str]:
        """The outermost folders that every layer grants with all beneath."""
        spans = [span for each in grants for span in each]
        starts = {span.start for span in spans if all(any(one.covers(span.start) for one in each) for each in grants)}
        outermost = [start for start in starts if not any(start[:length] in starts for length in range(len(start)))]
        paths = ["/" + "/".join(start) for start in sorted(outermost)]
        # Grants see resolved paths, so one that names a link grants nothing through it.
        roots = [path for path in paths if os.path.isdir(path) and os.path.realpath(path) == path]
        roots = [path for path in roots if not _denied_among((path,), self._rules.layers, self.workspace)]
        if all(grants) and (len(roots) < len(paths) or not all(span.whole for span in spans)):
            self.needs_runtime.add(access)
        return roots

    def _carve(self, path: str, closed: list[Names], *, patterns: bool) -> list[str]:
        """`[path]` if all beneath may be read, or else the largest parts that may."""
        names = _folded(path)
        is_whole = not any(within(place, names) for place in closed)
        if is_whole and not (patterns and self._has_pattern_over(names)):
            return [path]
        if self._entries_left <= 0 or len(names) > 100:
            return []
        try:
            with os.scandir(path) as listing:
                entries = list(listing)
        except OSError:
            return []
        self._entries_left -= len(entries)
        paths = tuple(entry.path for entry in entries)
        shut = _denied_among(paths, self._rules.layers, self.workspace) if patterns else _named_among(paths, closed)
        parts = []
        for entry in entries:
            if entry.path in shut:
                is_whole = False
            elif entry.is_dir(follow_symlinks=False):
                inner = self._carve(entry.path, closed, patterns=patterns)
                is_whole &= inner == [entry.path]
                parts += inner
            elif entry.is_file(follow_symlinks=False):
                parts.append(entry.path)
        return [path] if is_whole else parts

    def _has_pattern_over(self, names: Names) -> bool:
        return any(within(names, span.start) for span in self._denied)

    def _can_write_all(self, root: str, reads: list[list[Span]]) -> bool:
        folded, names = _folded(root), names_of(root)
        if (
            self.leads_to_closed(root, "write")
            or self._has_pattern_over(folded)
            or self.workspace.protects("write", folded)
        ):
            return False
        # Where only some names may be read, a rename could turn writing into reading.
        return is_beneath(root, self.readable) or not all(any(one.meets(names) for one in each) for each in reads)


@lru_cache(maxsize=4096)  # most folders hold the same names from one command to the next
def _denied_among(paths: tuple[str, ...], layers: tuple[Layer, ...], workspace: Workspace) -> frozenset[str]:
    def is_denied(path: str) -> bool:
        location = workspace.locate(path, folded=True)
        if is_beneath(path, _NEVER) or workspace.protects("read", location[0]):
            return True
        return any(layer.path_denies.match(location) for layer in layers if layer.path_denies)

    return frozenset(filter(is_denied, paths))


def _named_among(paths: Iterable[str], closed: list[Names]) -> frozenset[str]:
    return frozenset(path for path in paths if _folded(path) in closed)


def is_beneath(path: str, folders: Iterable[str]) -> bool:
    """At or beneath."""
    return any(path == folder or path.startswith(folder.rstrip("/") + "/") for folder in folders)


@lru_cache(maxsize=64)
def existing(patterns: tuple[str, ...]) -> tuple[str, ...]:
    """The system's places, as they are resolved on this machine."""
    found = sorted({os.path.realpath(path) for pattern in patterns for path in glob.glob(pattern)})
    return tuple(path for index, path in enumerate(found) if not is_beneath(path, found[:index]))


@lru_cache(maxsize=4096)
def _folded(path: str) -> Names:
    return names_of(path, folded=True)
