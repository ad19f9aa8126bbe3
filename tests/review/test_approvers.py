import pytest

from governed.errors import BuildError
from tests.review.kit import agent, refund, widenings


def rule(by=None, count=1, **more):
    return {"approval": "required", "approvers": {"count": count} | ({"by": by} if by else {}), **more}


def above(amount, role):
    return {"max": amount, "otherwise": "ask", "approvers": {"by": {"role": role}}}


def amounts(*tests):
    return {"arguments": {"amount": list(tests)}}


@pytest.mark.parametrize(
    ("strict", "loose", "is_ordered"),
    [
        (rule(count=2), rule(), True),
        (rule({"role": "a"}), rule({"role": ["a", "b"]}), True),
        (rule({"role": "a", "region": "eu"}), rule({"role": "a"}), True),
        (rule(confirm=True), rule(), True),
        (rule(confirm=True), {"confirm": True}, True),
        (amounts(above(10, "a"), above(100, "b")), amounts(above(10, "a"), above(500, "b")), True),
        (rule({"role": "a"}, **amounts(above(9, ["a", "b"]))), rule({"role": "a"}), True),
        (rule(), {"confirm": True}, False),
        (rule({"role": "a"}), rule({"role": "b"}), False),
    ],
)
def test_a_call_that_needs_fewer_or_other_people_widens(strict, loose, is_ordered):
    strict, loose = ({"tools": {"refund": each}} for each in (strict, loose))
    assert widenings(strict, loose, [refund])
    assert bool(widenings(loose, strict, [refund])) is not is_ordered


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        ({"approvers": {"count": 2}}, "never asks"),
        (rule(count=0), "from 1 up"),
        (rule({"a": "${principle.a}"}), "can't be used"),
    ],
)
def test_approvers_that_cannot_work_are_a_build_error(wrong, words):
    with pytest.raises(BuildError, match=words):
        agent({"tools": {"refund": wrong}}, [refund]).manifest()
