"""Rules on values, at their edges."""

from datetime import date, time
from decimal import Decimal
from enum import Enum
from pathlib import PurePosixPath
from uuid import UUID

import msgspec
import pytest

from governed import Principal, limits
from governed.policy.arguments import added, name_matches
from governed.policy.facts import CallFacts, FactsRecord, Value, ValueRecord
from governed.policy.gather import gather, workspace_at
from tests.policy.kit import decision_on, rules_for


class Colour(Enum):
    RED = "red"


def ruling(rule, **more):
    return rules_for({"tools": {"act": {"arguments": {"x": rule}, **more}}})


@pytest.mark.parametrize(
    ("rule", "allowed", "denied"),
    [
        ({"min": 1}, [1, 2, 10 ** (limits.NUMBER_DIGITS - 1)], [0, "2", True, None, 10**limits.NUMBER_DIGITS]),
        ({"min": 1}, [Decimal("1e400")], [Decimal("1e401"), float("inf"), b"2"]),
        ({"max": 1}, [1, -1], [2, "0", False, None, float("-inf"), Decimal("1e-401")]),
        ({"max_total": 2}, [2, [1, 1], [0.5, 1.5], -9], [3, [2, 0.5], [-1, 3], "1", None]),
        ({"one_of": ["1.0", "a"]}, [1, "1.0", "a"], [2, "1", "A", True, None, b"a"]),
        ({"one_of": [True]}, [True], [False, 1, None]),
        ({"one_of": [None, False]}, [None, False], [True, 0, "none"]),
        ({"one_of": ["bytes", "float"]}, ["bytes"], [b"a", float("nan")]),
        ({"one_of": ["red", "2026-01-02", "03:04:00"]}, [Colour.RED, date(2026, 1, 2), time(3, 4)], [time(3)]),
        ({"one_of": ["a/b", str(UUID(int=1))]}, [PurePosixPath("a/b"), UUID(int=1)], [UUID(int=2)]),
        ({"like": ["a*", "1*"]}, ["ab", "12"], ["b", 12, None, b"a"]),
        ({"like": "a*", "one_of": ["ab", "b"]}, ["ab"], ["ac", "b"]),
    ],
)
def test_a_value_passes_only_a_test_that_can_compare_it(rule, allowed, denied):
    rules = ruling(rule)
    assert [each for each in allowed if decision_on(rules, x=each).verdict != "allow"] == []
    assert [each for each in denied if decision_on(rules, x=each).verdict != "deny"] == []


@pytest.mark.parametrize(
    ("attribute", "allowed", "denied"),
    [
        (7, [7, "7", 7.0], [8, "8", None]),
        ("7", [7, "7"], [8, "07"]),
        (True, [True], [1, "True", False]),
        (1, [1], [True]),
        ("None", ["None"], [None]),
        ("bytes", ["bytes"], [b"a"]),
        (["a", "b", None], ["a", "b"], ["c", None]),
        (None, [], [None, "None"]),
    ],
)
def test_an_id_is_the_same_as_a_number_and_as_text(attribute, allowed, denied):
    rules, principal = ruling({"equals_principal": "n"}), Principal("u", {"n": attribute})
    found = [decision_on(rules, x=each, principal=principal).verdict for each in allowed + denied]
    assert found == ["allow"] * len(allowed) + ["deny"] * len(denied)


@pytest.mark.parametrize(
    ("typed", "allowed", "denied"),
    [
        ("Pay 1,200.50 or -3, to ann", [1200.5, -3, "ann", "Pay", None], [1, 200.5, 3, "an", "nn", " ", True]),
        ('xann, annx or ("ann")', ["ann"], ["x"]),
        ("a bob?!. or cy.... d.e", ["bob", "a"], ["d", "e"]),
        ("bytes True", ["bytes"], [b"a", True]),
    ],
)
def test_a_value_comes_from_a_text_that_holds_it_whole(typed, allowed, denied):
    rules = ruling({"from": ["user", "start"]})
    found = [decision_on(rules, x=each, typed=typed).verdict for each in allowed + denied]
    assert found == ["allow"] * len(allowed) + ["deny"] * len(denied)


@pytest.mark.parametrize(
    ("pattern", "matched", "missed"),
    [
        ("ab", ["ab"], ["abc", "a"]),
        ("a*", ["a", "ab"], ["ba"]),
        ("*b", ["b", "ab"], ["ba"]),
        ("ab*ba", ["abba"], ["aba"]),
        ("*a*", ["a", "ab", "ba"], ["b"]),
        ("*a*a*", ["aa", "aba"], ["a", "ab"]),
        ("*ab*b", ["abb"], ["ab"]),
        ("a*b*c*d", ["abcd"], ["acbd", "abd", "abc"]),
    ],
)
def test_the_pieces_of_a_name_come_in_order_and_do_not_overlap(pattern, matched, missed):
    assert [name for name in matched + missed if name_matches(pattern, name)] == matched


@pytest.mark.parametrize(
    ("rule", "value", "keys", "is_attested"),
    [
        ({"max": 9}, 1, {"number"}, False),
        ({"max": 9}, True, {"value"}, False),
        ({"max": 9}, None, {"value"}, False),
        ({"max": 9}, b"a", {"digest"}, True),
        ({"like": "a*"}, "ab", {"value", "holds"}, False),
        ({"like": "a*"}, "b", {"value"}, False),
        ({"like": "*"}, 1, {"number"}, False),
        ({"one_of": [1]}, 1, {"number"}, False),
        ({"from": "user", "like": "a*"}, "ab", {"value", "holds"}, True),
        ({"equals_principal": "id"}, "ab", {"value", "holds"}, True),
    ],
)
def test_a_recorded_value_says_whether_an_auditor_must_take_the_guards_word(rule, value, keys, is_attested):
    workspace = workspace_at(".")
    facts, _ = gather(ruling(rule), {"x": value}, workspace, Principal("ab"), {"user": ["ab"]})
    record = facts.record(b"salt", in_clear=["x"])
    assert msgspec.to_builtins(record)["values"]["x"][0].keys() == keys
    assert CallFacts.from_record(record, workspace).attested is is_attested


def test_a_command_is_sealed_and_attested():
    facts, _ = gather(rules_for({"commands": "ls"}, "start"), {"argv": ["cat", "hunter2"]}, workspace_at("."))
    [command] = msgspec.to_builtins(facts.record(b"salt"))["commands"]
    assert (command.keys(), facts.attested) == ({"digest"}, True)


def test_a_recorded_value_with_nothing_in_it_is_refused():
    with pytest.raises(ValueError, match="has no `number`"):
        CallFacts.from_record(FactsRecord(values={"x": [ValueRecord()]}), workspace_at("."))


def test_one_value_that_rests_on_the_guards_word_makes_the_call_attested():
    facts, _ = gather(ruling({"max": 9}), {"x": [1, b"a"]}, workspace_at("."))
    assert facts.attested


def test_a_total_is_of_numbers_alone():
    rules = ruling({"max_total": 2, "otherwise": "ask"})
    assert added(Decimal(1), [Value("a"), Value(True), Value(Decimal(1))]) == 2
    assert decision_on(rules, x="a").reason == "Without approval, x must add up to at most 2 over the run."
