"""What `conditions.operations` does, said again in SMT-LIB. The two are tested against each other on random pairs.

A value is a `V`. `Err` is an error that `&&` and `||` may pass over, and `Fatal` a failed lookup, which nothing does.
A text, a list or a map is a number that stands for its content, so `=` is CEL's equality. Where a function is only
declared, the solver may give it any result. It can then find a call that doesn't exist, but can't miss one that does.

Z3's own strings make a problem many times slower, so they come in only where a condition looks inside a text.
"""

from __future__ import annotations

import re
from decimal import Decimal
from fractions import Fraction

from governed.policy.conditions.times import CALENDAR, Duration, Instant
from governed.review.automata.alphabet import Unproven

Formula = str  # SMT-LIB, of the sort `Bool`

TRUE, FALSE = "(Truth true)", "(Truth false)"
_TEXT_MARK = b"\1\1\1\1"  # keeps the numbers of texts apart from the small ones that the solver makes up
_LONGEST_TEXT = 1_000
_LAST_CHARACTER = "\U0002ffff"  # that SMT-LIB has

BASICS = """
(declare-datatype V ((Err) (Fatal) (Null) (Truth (truth Bool)) (Num (num Real)) (Text (text Int))
                     (Time (time Int)) (Span (span Int)) (Items (items Int)) (Fields (fields Int))))
(declare-fun length (V) Int)
(declare-fun place (V) Real)
(declare-fun characters (V) String)
(declare-fun spelled (String) V)
(declare-fun item (V Int) V)
(declare-fun field (V V) V)
(define-fun failed ((a V)) Bool (or (is-Err a) (is-Fatal a)))
(define-fun yes ((a V)) Bool (= a (Truth true)))
(define-fun test ((a V)) V (ite (or (is-Truth a) (is-Fatal a)) a Err))
(define-fun whole ((a V)) Bool (and (is-Num a) (is_int (num a))))
(define-fun is-key ((a V)) Bool (or (is-Text a) (is-Num a) (is-Truth a)))
(define-fun count ((a V)) Int (abs (length a)))
(define-fun within ((a V) (i Int)) Bool (and (is-Items a) (<= 0 i) (< i (count a))))
(define-fun at ((a V) (i Int)) V (ite (within a i) (ite (failed (item a i)) Null (item a i)) Err))
(define-fun entry ((a V) (b V)) V
  (ite (and (is-Fields a) (or (is-Text b) (is-Num b)) (not (is-Fatal (field a b)))) (field a b) Err))
(define-fun truncated ((x Real)) Real (to_real (ite (< x 0.0) (- (to_int (- x))) (to_int x))))
"""

_NUMBERS, _TEXTS = "(and (is-Num a) (is-Num b))", "(and (is-Text a) (is-Text b))"
_TIMES, _SPANS = "(and (is-Time a) (is-Time b))", "(and (is-Span a) (is-Span b))"
_TIME_AND_SPAN, _DIVISIBLE = "(and (is-Time a) (is-Span b))", f"(and {_NUMBERS} (not (= (num b) 0.0)))"


def cases(*pairs: tuple[Formula, str], otherwise: str = "Err") -> str:
    """The value of the first pair whose test holds."""
    for test, value in reversed(pairs):
        otherwise = f"(ite {test} {value} {otherwise})"
    return otherwise


def _less(sign: str, a: str, b: str) -> str:
    return cases(
        (_NUMBERS, f"(Truth ({sign} (num {a}) (num {b})))"),
        (_TIMES, f"(Truth ({sign} (time {a}) (time {b})))"),
        (_SPANS, f"(Truth ({sign} (span {a}) (span {b})))"),
        (_TEXTS, f"(Truth ({sign} (place {a}) (place {b})))"),
        ("(and (is-Truth a) (is-Truth b))", f"(Truth ({sign} (ite (truth {a}) 1 0) (ite (truth {b}) 1 0)))"),
    )


def _any(kind: str) -> str:
    """A value of this kind, or an error. `unknown` is a function of the operands, and nothing more is said of it."""
    return f"(ite (is-{kind} unknown) unknown Err)"


def _part_of_time(least: int, most: int) -> str:
    is_possible = f"(and (whole unknown) (<= {real(least)} (num unknown) {real(most)}))"
    return cases((f"(and (is-Time a) {is_possible})", "unknown"), ("(is-Span a)", _any("Num")))


def real(number: int | Decimal | Fraction) -> str:
    ratio = Fraction(number)
    size = f"{abs(ratio.numerator)}.0"
    size = size if ratio.denominator == 1 else f"(/ {size} {ratio.denominator}.0)"
    return f"(- {size})" if ratio < 0 else size


# By CEL's name: the result for the operands `a` and `b`, neither of which has failed.
OPERATIONS = {
    "_==_": "(Truth (= a b))",
    "_!=_": "(Truth (not (= a b)))",
    "_<_": _less("<", "a", "b"),
    "_<=_": _less("<=", "a", "b"),
    "_>_": _less("<", "b", "a"),
    "_>=_": _less("<=", "b", "a"),
    "_+_": cases(
        (_NUMBERS, "(Num (+ (num a) (num b)))"),
        (_TEXTS, "(Text (text unknown))"),
        (_TIME_AND_SPAN, "(Time (+ (time a) (span b)))"),
        ("(and (is-Span a) (is-Time b))", "(Time (+ (span a) (time b)))"),
        (_SPANS, "(Span (+ (span a) (span b)))"),
        ("(and (is-Items a) (is-Items b))", "(Items (items unknown))"),
    ),
    "_-_": cases(
        (_NUMBERS, "(Num (- (num a) (num b)))"),
        (_TIMES, "(Span (- (time a) (time b)))"),
        (_SPANS, "(Span (- (span a) (span b)))"),
        (_TIME_AND_SPAN, "(Time (- (time a) (span b)))"),
    ),
    "_*_": cases((_NUMBERS, "(Num (* (num a) (num b)))")),
    "_/_": cases((_DIVISIBLE, "(Num (/ (num a) (num b)))")),
    "_%_": cases((_DIVISIBLE, "(Num (- (num a) (* (truncated (/ (num a) (num b))) (num b))))")),
    "-_": cases(("(is-Num a)", "(Num (- (num a)))")),
    "!_": cases(("(is-Truth a)", "(Truth (not (truth a)))")),
    "size": cases(("(or (is-Items a) (is-Fields a) (is-Text a))", "(Num (to_real (count a)))")),
    "sum": cases(("(is-Items a)", _any("Num"))),
    "indexes": cases(("(is-Items a)", "(Items (items unknown))")),
    "startsWith": cases((_TEXTS, "(Truth (yes unknown))")),
    "endsWith": cases((_TEXTS, "(Truth (yes unknown))")),
    "contains": cases((_TEXTS, "(Truth (yes unknown))")),
    "matches": cases((_TEXTS, _any("Truth"))),
    "lowerAscii": cases(("(is-Text a)", "(Text (text unknown))")),
    "upperAscii": cases(("(is-Text a)", "(Text (text unknown))")),
    "int": cases(
        ("(is-Num a)", "(Num (truncated (num a)))"),
        ("(is-Time a)", "(Num (to_real (div (time a) 1000000000)))"),
        ("(and (is-Text a) (whole unknown))", "unknown"),
    ),
    "double": cases(("(is-Num a)", "a"), ("(is-Text a)", _any("Num"))),
    "string": cases(("(is-Text a)", "a"), ("(or (is-key a) (is-Time a) (is-Span a))", _any("Text"))),
    "timestamp": cases(("(is-Time a)", "a"), ("(or (is-Text a) (whole a))", _any("Time"))),
    "duration": cases(("(is-Span a)", "a"), ("(is-Text a)", _any("Span"))),
    "dyn": "a",
    **{name: _part_of_time(least, most) for name, (_, least, most) in CALENDAR.items()},
}

# What some of them give for texts, by the characters `{0}` and `{1}` of those.
ON_CHARACTERS = {
    "_<_": "(= (yes {result}) (str.< {0} {1}))",
    "_<=_": "(= (yes {result}) (str.<= {0} {1}))",
    "_>_": "(= (yes {result}) (str.< {1} {0}))",
    "_>=_": "(= (yes {result}) (str.<= {1} {0}))",
    "_+_": "(and (= (characters {result}) (str.++ {0} {1})) (= (spelled (characters {result})) {result}))",
    "size": "(= (num {result}) (to_real (str.len {0})))",
    "startsWith": "(= (yes {result}) (str.prefixof {1} {0}))",
    "endsWith": "(= (yes {result}) (str.suffixof {1} {0}))",
    "contains": "(= (yes {result}) (str.contains {0} {1}))",
}


def definition(name: str, function: str, operand_count: int) -> str:
    """Defines `name` as one of `OPERATIONS`. The first operand that fails is the result."""
    operands = "ab"[:operand_count]
    body = cases(*((f"(failed {each})", each) for each in operands), otherwise=OPERATIONS[function])
    body = body.replace("unknown", f"({name}-unknown {' '.join(operands)})")
    unknown = f"(declare-fun {name}-unknown ({' V' * operand_count}) V)"
    return f"{unknown} (define-fun {name} ({' '.join(f'({each} V)' for each in operands)}) V {body})"


def literal(value: object) -> str:
    """Of any value but a list or a map."""
    match value:
        case None:
            return "Null"
        case bool():
            return TRUE if value else FALSE
        case int() | Decimal() | Fraction():
            return f"(Num {real(value)})"
        case str() if len(value.encode()) > _LONGEST_TEXT:
            raise Unproven(f"a condition holds a text of more than {_LONGEST_TEXT:,} bytes")
        case str():
            return f"(Text {int.from_bytes(_TEXT_MARK + value.encode())})"
        case Instant(nanoseconds) | Duration(nanoseconds):
            number = nanoseconds if nanoseconds >= 0 else f"(- {-nanoseconds})"
            return f"({'Time' if isinstance(value, Instant) else 'Span'} {number})"
    raise TypeError(value)


def texts_in(formula: Formula) -> dict[int, str]:
    """Each text that stands in it as a `literal`, by its number."""
    numbers = map(int, re.findall(r"\(Text (\d+)\)", formula))
    return {each: each.to_bytes(each.bit_length() // 8 + 1).removeprefix(_TEXT_MARK).decode() for each in numbers}


def spelling(text: str) -> Formula:
    """Ties a `literal` to its characters."""
    if max(text, default="") > _LAST_CHARACTER:
        raise Unproven("a condition holds a character that the solver lacks")
    escaped = "".join(each if each.isascii() and each.isalnum() else f"\\u{{{ord(each):x}}}" for each in text)
    return f'(and (= (characters {literal(text)}) "{escaped}") (= (spelled "{escaped}") {literal(text)}))'


def all_of(*formulas: Formula) -> Formula:
    return f"(and true {' '.join(formulas)})"


def any_of(*formulas: Formula) -> Formula:
    return f"(or false {' '.join(formulas)})"


def negated(formula: Formula) -> Formula:
    return f"(not {formula})"
