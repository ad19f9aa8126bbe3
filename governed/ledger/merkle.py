"""The RFC 6962 Merkle tree over entries' hashes. Each `prove_…` has its `check_…`, which raises `ValueError`."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from itertools import pairwise

Subtree = tuple[int, bytes]  # a number of leaves, which is a power of two, and their root
Span = tuple[int, int]  # the leaves from one index up to, and not including, another


def node(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()


def spans(start: int, end: int) -> Iterator[Span]:
    """The largest whole subtrees that cover these leaves, from left to right: at most 2 log n."""
    while start < end:
        width = 1 << ((end - start).bit_length() - 1)
        width = min(width, start & -start or width)  # a subtree begins at a multiple of its width
        yield start, start + width
        start += width


def subtrees(leaves: Sequence[bytes], start: int) -> Iterator[Subtree]:
    """Leaves that begin at the index `start`, reduced to what a `Frontier` needs of them. One hash a leaf."""
    for low, high in spans(start, start + len(leaves)):
        level = leaves[low - start : high - start]
        while len(level) > 1:
            level = [sha256(b"\1" + left + right).digest() for left, right in zip(level[::2], level[1::2], strict=True)]
        yield high - low, level[0]


class Frontier:
    """All that is needed to extend a tree: the root of one whole subtree for each bit that is set in its size."""

    def __init__(self, size: int = 0, hashes: Iterable[bytes] = ()) -> None:
        self.size = size
        self.hashes = list(hashes)
        if size < 0 or len(self.hashes) != size.bit_count() or any(len(each) != 32 for each in self.hashes):
            raise ValueError("the frontier doesn't fit its size")

    def extend(self, added: Iterable[Subtree]) -> None:
        for width, digest in added:
            carry = self.size // width
            while carry & 1:
                digest = node(self.hashes.pop(), digest)
                carry >>= 1
            self.hashes.append(digest)
            self.size += width

    def copy(self) -> Frontier:
        return Frontier(self.size, self.hashes)

    def root(self) -> bytes:
        return fold(self.hashes) if self.hashes else sha256().digest()


class SpanRoots:
    """The roots of some spans of a proof, from one pass over the leaves after `start`. One hash a leaf in all."""

    def __init__(self, start: Frontier, wanted: Iterable[Span]) -> None:
        self._wanted = {block for span in wanted for block in spans(*span)}
        self._cuts = sorted({edge for block in self._wanted for edge in block})
        self._found = dict(zip(spans(0, start.size), start.hashes, strict=True))
        self._size, self._hashes = start.size, list(start.hashes)

    def add_leaves(self, leaves: Sequence[bytes]) -> None:
        self.add_subtrees(cut_subtrees(leaves, self._size, self._cuts))

    def add_subtrees(self, added: Iterable[Subtree]) -> None:
        for width, digest in added:
            self._size += width
            while True:
                if (block := (self._size - width, self._size)) in self._wanted:
                    self._found[block] = digest
                if self._size // width % 2:  # it is a left child
                    break
                width, digest = 2 * width, node(self._hashes.pop(), digest)
            self._hashes.append(digest)

    def block(self, span: Span) -> bytes:
        """Of one whole subtree. Raises `KeyError` if its leaves never came."""
        return self._found[span]

    def of(self, span: Span) -> bytes:
        return fold([self._found[block] for block in spans(*span)])


def cut_subtrees(leaves: Sequence[bytes], start: int, cuts: Sequence[int]) -> Iterator[Subtree]:
    """As `subtrees`, but none crosses one of the sorted `cuts`, so that the root at each can be had."""
    for low, high in cut_spans(start, start + len(leaves), cuts):
        yield from subtrees(leaves[low - start : high - start], low)


def cut_spans(start: int, end: int, cuts: Sequence[int]) -> Iterator[Span]:
    return pairwise([start, *cuts[bisect_right(cuts, start) : bisect_left(cuts, end)], end])


def fold(roots: Sequence[bytes]) -> bytes:
    """The root over whole subtrees that get smaller from left to right."""
    digest = roots[-1]
    for left in reversed(roots[:-1]):
        digest = node(left, digest)
    return digest


def prove_inclusion(index: int, size: int) -> list[Span]:
    """The spans whose roots are the audit path, from the leaf upwards (section 2.1.1)."""
    path, low, high = [], 0, size
    while high - low > 1:
        middle = _split(low, high)
        path.append((middle, high) if index < middle else (low, middle))
        low, high = (low, middle) if index < middle else (middle, high)
    return path[::-1]


def check_inclusion(leaf: bytes, index: int, size: int, proof: Sequence[bytes], root: bytes) -> None:
    path = prove_inclusion(index, size)
    if not 0 <= index < size or len(proof) != len(path) or any(len(each) != 32 for each in (leaf, *proof)):
        raise ValueError("the proof has the wrong shape for this entry and size")
    for (low, _), sibling in zip(path, proof, strict=True):
        leaf = node(sibling, leaf) if low < index else node(leaf, sibling)
    if leaf != root:
        raise ValueError("the proof doesn't lead to the checkpoint's root")


def prove_consistency(old: int, new: int) -> list[Span]:
    """The spans whose roots show that the tree of `new` leaves extends that of `old` (section 2.1.2)."""
    path, low, high = [], 0, new
    while high > old:
        middle = _split(low, high)
        path.append((middle, high) if old <= middle else (low, middle))
        low, high = (low, middle) if old <= middle else (middle, high)
    return ([(low, high)] if low else []) + path[::-1]


def check_consistency(old: int, old_root: bytes, new: int, new_root: bytes, proof: Sequence[bytes]) -> None:
    if not 0 < old <= new or len(proof) != len(path := prove_consistency(old, new)):
        raise ValueError("the proof has the wrong shape for these sizes")
    steps = list(zip(path, proof, strict=True))
    before = after = steps.pop(0)[1] if path and path[0][1] == old else old_root
    for (low, _), sibling in steps:
        if low < old:
            before, after = node(sibling, before), node(sibling, after)
        else:
            after = node(after, sibling)
    if (before, after) != (old_root, new_root):
        raise ValueError("the newer tree doesn't extend the older one")


def _split(low: int, high: int) -> int:
    """After the largest power of two that is smaller than the number of leaves."""
    return low + (1 << ((high - low - 1).bit_length() - 1))
