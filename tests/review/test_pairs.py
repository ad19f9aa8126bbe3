from collections import Counter

import pytest

from governed.review.rules import path_gains as paths
from governed.review.rules import resources
from tests.review.pairs import KINDS, check


def test_random_pairs_miss_no_widening_and_give_no_false_witness():
    counts = Counter(map(check, range(1200)))
    assert all(counts[kind, "safe"] and counts[kind, "proven"] for kind in KINDS)
    relative = {result: counts["relative paths", result] for result in ("safe", "proven", "unproven")}
    assert relative["unproven"] < sum(relative.values()) / 100


def test_brute_force_catches_a_comparison_that_forgets_denies(monkeypatch):
    def forgetful(old, new, access, effort):
        return paths.path_gains(type(old)(old.grants), new, access, effort)

    monkeypatch.setattr(resources, "path_gains", forgetful)
    with pytest.raises(AssertionError, match="missed widening"):
        for seed in range(1200):
            check(seed)
