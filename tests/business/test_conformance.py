"""Conditions against CEL's own conformance cases. docs/business-rules.md names each difference."""

import ast
import re
from collections import Counter
from decimal import Decimal

from governed.policy.conditions.evaluating import Evaluation
from governed.policy.conditions.operations import equal
from governed.policy.conditions.resolving import Vocabulary
from governed.policy.conditions.stops import ConditionError, Uncheckable
from governed.policy.conditions.syntax import ConditionSlip
from tests.kit import vectors

TOKEN = re.compile(r"""#.*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\[[\w./]+\]|[{}]|[-+\w.]+""")
ERROR = object()
ON_PURPOSE = [  # why a case differs, and the names of such cases
    ("no NaN or infinity", "_nan$|divide_zero"),
    ("no rounding", "_literal/.*(lossy|big|small)_double|big_precision|underflow"),
    ("no overflow", "overflow|int64_min_negate|_range"),
    ("one kind of number", "mod_not_support"),
]


def message(tokens):
    """Protobuf's text format, as a list of names and values. No package has the schema of these files."""
    fields = []
    while tokens and (name := tokens.pop()) != "}":
        value = tokens.pop()
        if value == "{":
            value = message(tokens)
        elif value[0] in "'\"":
            value = text_of(value)
            while tokens[-1][0] in "'\"":
                value += text_of(tokens.pop())
        fields.append((name, value))
    return fields


def text_of(token):
    escaped = re.sub(r"\\(u\w{4}|U\w{8}|.)", lambda it: chr(int(it[1][1:], 16)) if it[1][1:] else it[0], token)
    return ast.literal_eval("b" + escaped.encode().decode("ascii", "backslashreplace")).decode(errors="replace")


def value_of(fields):
    """Raises `LookupError` for a kind of value that conditions don't have."""
    [(kind, value)] = fields
    if kind == "list_value":
        return [value_of(item) for _, item in value]
    if kind == "map_value":
        return {value_of(dict(entry)["key"]): value_of(dict(entry)["value"]) for _, entry in value}
    read = {"int64_value": int, "double_value": Decimal, "string_value": str}
    read |= {"bool_value": "true".__eq__, "null_value": lambda _: None}
    return read[kind](value)


def cases():
    for file in sorted(vectors("cel").glob("*.textproto")):
        tokens = [each for each in reversed(TOKEN.findall(file.read_text())) if each[0] != "#"]
        for section in (value for name, value in message(tokens) if name == "section"):
            for case in (value for name, value in section if name == "test"):
                yield f"{file.stem}/{dict(section)['name']}/{dict(case)['name']}", case


def outcome(case):
    fields = dict(case)
    try:
        bound = {dict(it)["key"]: value_of(dict(dict(it)["value"])["value"]) for key, it in case if key == "bindings"}
        wanted = ERROR if "eval_error" in fields else value_of(fields.get("value", [("bool_value", "true")]))
    except LookupError:
        return "outside the subset"
    try:
        condition = Vocabulary({}, {name: f'args["{name}"]' for name in bound}).condition(fields["expr"])
    except ConditionSlip:
        return "agrees" if wanted is ERROR else "outside the subset"
    try:
        found = condition.evaluate(Evaluation({"args": bound}))
    except (ConditionError, Uncheckable):
        found = ERROR
    return "agrees" if found is wanted or equal(found, wanted) else "differs"


def test_each_case_of_the_subset_agrees_but_where_numbers_are_exact():
    found = {name: outcome(case) for name, case in cases()}
    differing = [name for name, result in found.items() if result == "differs"]
    reasons = Counter(next((why for why, names in ON_PURPOSE if re.search(names, it)), it) for it in differing)
    assert reasons == {"no NaN or infinity": 6, "no rounding": 10, "no overflow": 27, "one kind of number": 1}
    assert Counter(found.values()) == {"agrees": 585, "outside the subset": 325, "differs": 44}
