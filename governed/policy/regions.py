"""Path patterns as regions of one workspace, for questions about all that a process could reach.

A region is known by the names that come before its first wildcard, so an answer may be a needless yes, and never a
wrong no.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile

from governed.policy.globs import DEEP, fold, is_literal
from governed.policy.layer import Layer
from governed.policy.paths import Names, PathPattern, Workspace, names_of


@dataclass(frozen=True, slots=True)
class Span:
    start: Names  # from the root; all that the pattern matches is here or beneath
    whole: bool  # it matches all that is beneath

    @classmethod
    def of(cls, text: str, workspace: Workspace, *, deny: bool) -> Span:
        pattern = PathPattern.parse(text, deny=deny)
        base = {"workspace": workspace.root, "home": workspace.home}.get(pattern.anchor, "/")
        literal = tuple(takewhile(is_literal, pattern.segments))
        return cls(names_of(base) + literal, pattern.segments[len(literal) :] == (DEEP,))

    def folded(self) -> Span:
        return Span(tuple(map(fold, self.start)), self.whole)

    def covers(self, names: Names) -> bool:
        return self.whole and within(names, self.start)

    def meets(self, names: Names) -> bool:
        """Whether it may match something at or beneath these names."""
        return within(names, self.start) or within(self.start, names)


def within(names: Names, folder: Names) -> bool:
    return names[: len(folder)] == folder


def grant_spans(layers: Iterable[Layer], access: str, workspace: Workspace) -> list[list[Span]]:
    """One list for each layer that speaks of this access. If none does, nothing is granted."""
    grants = (layer.path_grants(workspace) for layer in layers)
    lists = (each[access].patterns for each in grants if access in each)
    return [[Span.of(text, workspace, deny=False) for text in patterns] for patterns in lists] or [[]]


def denies_of(layers: Iterable[Layer]) -> list[str]:
    return [text for layer in layers if layer.path_denies for text in layer.path_denies.patterns]


@lru_cache(maxsize=256)
def labels_in_reach(
    layers: tuple[Layer, ...], labelling: tuple[Layer, ...], workspace: Workspace, system: Sequence[str]
) -> frozenset[str]:
    """What `labelling` calls all that a process under `layers` could read, whether or not such a file exists."""
    grants = [[span.folded() for span in spans] for spans in grant_spans(layers, "read", workspace)]
    denies = denies_of(layers)
    closed = [Span.of(text, workspace, deny=True).folded() for text in denies]
    folders = [Span.of(f"{text}/", workspace, deny=False).folded() for text in system]

    def is_readable(text: str) -> bool:
        start = Span.of(text, workspace, deny=True).folded().start
        if text.startswith("/") and any(span.meets(start) for span in folders):
            return True
        if text in denies or any(span.covers(start) for span in closed):
            return False
        return all(any(span.meets(start) for span in spans) for spans in grants)

    labelled = (pair for layer in labelling for pair in layer.path_labels)
    return frozenset(label for label, paths in labelled if any(map(is_readable, paths.patterns)))
