"""What each operator and function of a condition gives, with no need of CEL's own cases."""

from collections import deque
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from fractions import Fraction

import pytest
from pydantic import BaseModel, Field, SecretStr

from governed import limits
from governed.policy.conditions.evaluating import Evaluation
from governed.policy.conditions.json_data import data_of, loads, result_snapshot
from governed.policy.conditions.resolving import Vocabulary
from governed.policy.conditions.stops import SEALED, ConditionError, Sealed, SealedError, Uncheckable

ARGS = {
    "n": 7,
    "half": Decimal("0.5"),
    "yes": True,
    "nothing": None,
    "word": "Café",
    "digits": "12",
    "list": [3, 1, 2],
    "words": ["a"],
    "map": {"b": 2, "a": 1},
    "time": "2026-03-01T23:30:15.25Z",
}


def value_of(text, args=ARGS, lets=None):
    return Vocabulary({}, lets or {}).condition(text).evaluate(Evaluation({"args": args}))


VALUES = {
    # Equality
    "args.n == 7.0": True,
    "args.n == 7.5": False,
    "args.yes == 1": False,
    "1 == args.yes": False,
    "args.digits == 12": False,
    "args.list == [3, 1, 2.0]": True,
    "args.list == [3, 1]": False,
    "args.list == [3, 1, 4]": False,
    "[args.yes] == [1]": False,
    "args.map == {'a': 1, 'b': 2}": True,
    "{'a': 1} == args.map": False,
    "{'a': args.yes} == {'a': 1}": False,
    # Arithmetic
    "args.half + 0.1": Fraction(3, 5),
    "args.half + args.half": 1,
    "args.n - 9": -2,
    "args.n + -9": -2,
    "args.n * args.half": Fraction(7, 2),
    "args.n / 2": Fraction(7, 2),
    "-args.n % 4": -3,
    "sum(args.list)": 6,
    "args.word + '!'": "Café!",
    "args.list + [0]": [3, 1, 2, 0],
    # Lists and maps
    "2 in args.list": True,
    "args.n in args.list": False,
    "'a' in args.map": True,
    "'c' in args.map": False,
    "args.n in {7: 0}": True,
    "args.yes in {1: 0}": False,
    "args.list in args.map": False,
    "args.list[0]": 3,
    "args.list[2]": 2,
    "args.map[args.words[0]]": 1,
    "args['n']": 7,
    "has(args.map.a)": True,
    "has(args.map.c)": False,
    "size(args.word)": 4,
    "indexes(args.list)": [0, 1, 2],
    "args.map.map(key, key)": ["a", "b"],
    "args.list.filter(i, i > 1)": [3, 2],
    "args.list.exists_one(i, i > 2)": True,
    "args.list.exists_one(i, i > 1)": False,
    "args.list.exists_one(i, i > 3)": False,
    "args.list.map(i, args.list.exists(i, i == 1) ? i : 0)": [3, 1, 2],
    # Text and conversions
    "args.word.lowerAscii()": "café",
    "args.word.upperAscii()": "CAFé",
    "args.word.matches('af')": True,
    "int(args.digits)": 12,
    "int(-args.n / 2)": -3,
    "double(args.digits + '.5')": Decimal("12.5"),
    "double(args.n)": 7,
    "string(args.n * 10.0)": "70",
    "string(args.half)": "0.5",
    "string(args.half / 4)": "0.125",
    "string(args.half / 5)": "0.1",
    "string(args.yes)": "true",
    "string(args.word)": "Café",
    # Time
    "int(timestamp(args.time))": 1_772_407_815,
    "string(timestamp(args.n))": "1970-01-01T00:00:07Z",
    "string(timestamp(timestamp(args.time)))": "2026-03-01T23:30:15.25Z",
    "string(timestamp(args.time) + duration('-1h30m'))": "2026-03-01T22:00:15.25Z",
    "string(timestamp(-62135596800))": "0001-01-01T00:00:00Z",
    "string(timestamp(253402300799))": "9999-12-31T23:59:59Z",
    "string(duration(duration(args.digits + 'ms')))": "0.012s",
    "duration(args.digits + 'h').getMinutes()": 720,
    "timestamp(args.time).getHours()": 23,
    "timestamp(args.time).getHours('Asia/Tokyo')": 8,
    "timestamp(args.time).getHours('-05:45')": 17,
    "timestamp(args.time).getMinutes('+05:45')": 15,
    # An error is outweighed, whichever side it stands on.
    "args.map.c == 1 || args.yes": True,
    "args.map.c == 1 && !args.yes": False,
}

ERRORS = {
    "args.map.c": "there is no `c`",
    "args.map.c == 1 || args.map.d == 1": "there is no `c`",
    "args.n.c": "`.c` doesn't work on a number",
    "has(args.n.c)": "`has` doesn't work on a number",
    "args.n ? 1 : 2": "`a test` doesn't work on a number",
    "args.list < args.list": "`<` doesn't work on a list and a list",
    "args.yes + 1": "`+` doesn't work on true or false and a number",
    "1 + args.yes": "`+` doesn't work on a number and true or false",
    "args.word - 1": "`-` doesn't work on text and a number",
    "args.word * 2": "`*` doesn't work on text and a number",
    "args.yes / 1": "`/` doesn't work on true or false and a number",
    "args.word % 2": "`%` doesn't work on text and a number",
    "-args.yes": "`-` doesn't work on true or false",
    "args.n / 0": "it divides by zero",
    "'a' in args.word": "`in` doesn't work on text and text",
    "args.list[3]": "a list has no item at that index",
    "args.list[-1]": "a list has no item at that index",
    "args.list[args.half]": "a list has no item at that index",
    "args.list[args.yes]": "`[]` doesn't work on a list and true or false",
    "args.list[args.word]": "`[]` doesn't work on a list and text",
    "args.map[args.word]": "a map has no such key",
    "sum(args.map)": "`sum` doesn't work on a map",
    "sum(args.words)": "`sum` doesn't work on text",
    "indexes(args.word)": "`indexes` doesn't work on text",
    "args.word.matches(args.word + '(')": "the pattern isn't one that RE2 reads",
    "int(args.digits + '.5')": "the text isn't a whole number",
    "int(args.digits + '_0')": "the text isn't a number",
    "int(args.yes)": "`int` doesn't work on true or false",
    "double(args.nothing)": "`double` doesn't work on null",
    "string(args.list)": "`string` doesn't work on a list",
    "string(args.n / 3)": "a number such as 1/3 can't be written out",
    "timestamp(args.half)": "`timestamp` doesn't work on a number",
    "timestamp('2026-02-30T00:00:0' + string(args.n) + 'Z')": "the text isn't a time such as 2026-01-05T09:30:00Z",
    "timestamp(253402300793 + args.n)": "the time is outside the years 1 to 9999",
    "timestamp(253402300792 + args.n).getHours('+01:00')": "the time is outside the years 1 to 9999",
    "duration(args.n)": "`duration` doesn't work on a number",
    "args.n.getHours()": "`getHours` doesn't work on a number",
    "timestamp(args.time).getHours(args.n)": "`getHours` doesn't work on a timestamp and a number",
    "dyn(duration(args.digits + 'h')).getDate()": "`getDate` doesn't work on a duration",
    "dyn(duration(args.digits + 'h')).getHours('UTC')": "`getHours` doesn't work on a duration and text",
    "timestamp(args.time).getHours(args.word)": "the text isn't a time zone such as Europe/Paris or -05:00",
}


@pytest.mark.parametrize("text", VALUES)
def test_a_value(text):
    found = value_of(text)
    assert (found, type(found)) == (VALUES[text], type(VALUES[text]))


@pytest.mark.parametrize("text", ERRORS)
def test_an_error_names_its_cause_and_none_of_the_data(text):
    with pytest.raises(ConditionError) as raised:
        value_of(text)
    assert (type(raised.value), str(raised.value)) == (ConditionError, ERRORS[text])


def outcome_of(text, args):
    try:
        return value_of(text, args)
    except ConditionError as error:
        return type(error)


@pytest.mark.parametrize("text", [*VALUES, *ERRORS])
def test_a_sealed_value_leaves_a_result_the_same_or_unknown(text):
    truth = outcome_of(text, ARGS)
    assert outcome_of(text, Sealed(ARGS)) == truth
    for hidden in ARGS:
        found = outcome_of(text, Sealed({name: value for name, value in ARGS.items() if name != hidden}))
        assert found in (truth, SEALED, SealedError)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("has(args.map.a)", True),
        ("has(args.map.b)", SealedError),
        ("args.map[args.known]", 1),
        ("args.map[args.known + 'b']", SEALED),
        ("args.map[args.hidden]", SealedError),
        ("args.map[1]", SealedError),
        ("args.hidden in {'a': 1}", SealedError),
        ("'a' in args.map", SealedError),
        ("'a' == args.hidden", SealedError),
        ("args.missing.c == 1 || args.hidden == 1", SealedError),
    ],
)
def test_only_the_known_part_of_a_sealed_map_is_used(text, wanted):
    assert outcome_of(text, Sealed({"map": Sealed({"a": 1}), "known": "a", "missing": {}})) == wanted


LONG = "x" * 640


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("args.short == args.short", 0),
        ("args.long == 'x'", 10),
        ("'x' == args.long", 10),
        ("args.just == 'x'", 1),
        ("args.long.lowerAscii()", 10),
        ("args.long == args.long", 20),
        ("args.deep == args.deep", 26),
        ("size(args.deep) + size(args.long)", 0),
        ("args.deep.list.all(i, true)", 4),
        ("twice || twice", 10),
    ],
)
def test_work_is_counted_by_the_size_of_what_is_read(text, steps, monkeypatch):
    args = {"short": "x" * 63, "just": "x" * 64, "long": LONG, "deep": {"list": [1, LONG]}}
    lets = {"twice": "args.long == 'x'"}
    monkeypatch.setattr(limits, "CONDITION_STEPS", steps)
    value_of(text, args, lets)
    if steps:
        monkeypatch.setattr(limits, "CONDITION_STEPS", steps - 1)
        with pytest.raises(Uncheckable, match="CONDITION_STEPS"):
            value_of(text, args, lets)


@pytest.mark.parametrize("text", ["args.n * 2", "1 / args.n / 2"])
def test_arithmetic_cannot_grow_a_number_without_end(text):
    most_bits = 14 * limits.NUMBER_DIGITS
    assert value_of(text, {"n": 1 << (most_bits - 2)}) > 0
    with pytest.raises(Uncheckable, match="NUMBER_DIGITS"):
        value_of(text, {"n": 1 << (most_bits - 1)})


def test_a_written_number_has_a_longest_length():
    longest = "0." + "1" * (limits.NUMBER_DIGITS - 2)
    assert value_of("double(args.n)", {"n": longest}) == loads(longest) == value_of(longest) == Decimal(longest)
    assert loads("1e-300") == value_of("1e-300") == Decimal("1e-300")
    with pytest.raises(ConditionError, match="isn't a number"):
        value_of("double(args.n)", {"n": longest + "1"})
    for text in (longest + "1", "1e1000"):
        with pytest.raises(ValueError, match="NUMBER_DIGITS"):
            loads(text)


class Status(Enum):
    PAID = Decimal("1.10")


class Order(BaseModel):
    total: Decimal = Field(alias="grandTotal")


@dataclass
class Line:
    price: Decimal


class Name(str):
    def __str__(self):
        return "another"


class Count(int):
    pass


@pytest.mark.parametrize(
    ("value", "data"),
    [
        (Order(grandTotal="19.99"), {"grandTotal": Decimal("19.99")}),
        (Line(Decimal("0.10")), {"price": Decimal("0.10")}),
        (Status.PAID, Decimal("1.10")),
        (SecretStr("s"), "s"),
        ([Name("a"), Count(3), None], ["a", 3, None]),
        ({Decimal(2), Decimal(1)}, [1, 2]),
        ({1: deque([0.1])}, {"1": [Decimal("0.1")]}),
        ([float("nan"), Decimal("Infinity"), Decimal("1e400")], ["nan", "Infinity", Decimal("1e400")]),
        (date(2026, 3, 1), "2026-03-01"),
    ],
)
def test_a_python_value_is_seen_as_json_data_with_its_money_exact(value, data):
    assert data_of(value) == data


@pytest.mark.parametrize(
    ("output", "data"), [(' {"a": [1]}', {"a": [1]}), ("[1]", [1]), ("7", "7"), ("true", "true"), ("[sic]", "[sic]")]
)
def test_a_result_in_text_is_read_only_if_it_is_an_object_or_a_list(output, data):
    assert result_snapshot(output) == data


@pytest.mark.parametrize(
    ("wrap", "levels"),
    [(lambda it: [it], 1), (lambda it: {"a": it}, 1), (lambda it: frozenset([it]), 1), (Line, 2)],
)
def test_data_has_a_deepest_nesting(wrap, levels):
    value = 0
    for _ in range(limits.NESTING // levels):
        value = wrap(value)
    assert data_of(value)
    with pytest.raises(ValueError, match="NESTING"):
        data_of(wrap(value))
