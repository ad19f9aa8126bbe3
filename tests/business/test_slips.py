"""A rule that can't mean what its author wrote is refused when the policy is read."""

import sys

import pytest

from governed import BuildError, Policy, limits
from governed.errors import GovernedError
from governed.policy.conditions import parsing
from governed.policy.conditions.resolving import Vocabulary
from governed.policy.conditions.syntax import conjuncts, normal_form
from tests.kit import write
from tests.policy.kit import rules_for

LOOKUPS = {"order": {"tool": "get_order", "parameters": ["order_id"]}, "today": {"tool": "get_day"}}


def error_of(policy):
    with pytest.raises(BuildError) as raised:
        Policy.from_dict({"lookups": LOOKUPS} | policy)
    return str(raised.value)


def rule(**keys):
    return {"tools": {"refund": keys}}


def limit(**keys):
    return {"limits": {"daily": {"tools": ["refund"]} | keys}}


def chain(length):
    return {f"a{number}": f"a{number + 1}" for number in range(length)} | {f"a{length}": "true"}


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        ({"lookups": {"order": {"tool": "t", "parameters": ["a", "a"]}}}, "lists a parameter twice"),
        ({"lookups": {"size": {"tool": "t"}}}, 'can\'t use the name "size"'),
        (rule(let={"é": "1"}), 'can\'t use the name "é"'),
        (rule(let={"a-b": "1"}), 'can\'t use the name "a-b"'),
        (rule(let={"unused": "ordr(1)"}), "tools.refund.let.unused: no function or lookup is named `ordr`"),
        (rule(let={"a": "b", "b": "a"}), "is defined by way of itself"),
        (rule(let=chain(14)), "or of more than 12 others"),
        (rule(let={"a": "b", "b": "nope"}), "in `b`, nothing is named `nope`"),
        (rule(require=[{"that": ["a"]}]), "reads as a list or a mapping"),
        (rule(lock={"order": "order(args.order_id).id"}), "may use only `args` and `principal`"),
        (rule(lock={"order": "size(earlier.refund)"}), "may use only `args` and `principal`"),
        (rule(lock={"day": "now.getDate()"}), "may use only `args` and `principal`"),
        (rule(approval="required", approvers={}), "`approvers` names nobody"),
        (rule(approval="required", approvers={"count": limits.APPROVERS + 1}), "APPROVERS"),
        (rule(approval="required", approvers={"by": {"role": []}}), "nobody could approve"),
        ({"limits": {"a b": {"tools": ["refund"], "max_calls": 1}}}, "can't be a name"),
        (limit(), "needs either `max_calls`, or `sum` and `max`"),
        (limit(max=5), "needs either `max_calls`, or `sum` and `max`"),
        (limit(max_calls=1, sum="args.amount", max=5), "needs either `max_calls`, or `sum` and `max`"),
        (limit(max_calls=1, tools=[]), "names no tool"),
        (limit(sum="args.amount", max=-1), "can't be negative"),
    ],
)
def test_a_rule_that_cannot_work(policy, words):
    assert words in error_of(policy)


@pytest.mark.parametrize(
    "policy",
    [
        limit(sum="args.amount", max=0),
        rule(let=chain(13), require=["a1"]),
        rule(approval="required", approvers={"count": limits.APPROVERS}),
        rule(require=["true".ljust(limits.CONDITION_CHARACTERS - 2).join("()")]),
        rule(require=["double(args.amount) < 1.5 && args.a.lowerAscii() == args.a.upperAscii()"]),
    ],
)
def test_what_is_just_within_bounds_is_read(policy):
    assert Policy.from_dict(policy).to_dict().keys() >= policy.keys()


def test_the_usual_approvers_written_out_are_the_same_policy():
    spelled_out, usual = rule(approval="required", approvers={"count": 1}), rule(approval="required")
    assert Policy.from_dict(spelled_out).to_dict() == Policy.from_dict(usual).to_dict()


@pytest.mark.parametrize(
    ("before", "rest", "words"),
    [
        ("true && ", "ordr(1)", "no function or lookup is named `ordr`"),
        ("true && ", "order(1, 2).a", "the lookup `order` takes order_id, and is given 2"),
        ("true && ", "today(1).a", "the lookup `today` takes no argument, and is given 1"),
        ("true && args.a.", "all(true)", "`all` isn't used that way"),
        ("true && args.a.", "matches('(')", "the pattern isn't one that RE2 reads"),
        ("1 < now.", "getHours('Mars')", "the text isn't a time zone"),
        ("args.a == ", "1u", "no bytes and no unsigned numbers"),
        ("args.a == ", "b'a'", "no bytes and no unsigned numbers"),
        ("args.a < ", "1e-00001", "NUMBER_DIGITS"),
        ("args.a == ", "Order{a: 1}", "conditions have no messages"),
        ("args.a in ", "{args.b: 1}", "a map's keys must be written out"),
        ("args.a in ", "{1.5: 1}", "a map's keys must be written out"),
        ("args.a in ", "{true: 1}", "a map's keys must be written out"),
        ("args.a in ", "{'a': 1, 'a': 2}", "this map has the key 'a' twice"),
        ("args.a.all", "(now, true)", "`now` can't name an item"),
        ("size(", "earlier) > 0", "`earlier` needs a tool's name"),
        ("true && ", "order.total > 0", "Call it, as in `order(order_id)`"),
        ("args.a ", "= 1", "To compare, write `==`."),
        ("args.a == ", "“b”", "Use straight quotes"),
        ("args.a ==", "", "it ends too soon"),
        ("true &&\ntrue &&\n1 ", "< 'a'", "`<` doesn't work on number and text"),
        ("", "1 + 1", "it must give true or false"),
    ],
)
def test_a_slip_in_a_condition_is_pointed_out(before, rest, words):
    error = error_of(rule(require=[before + rest]))
    shown = before.rpartition("\n")[2]
    assert words in error and f"\n  {shown}{rest}\n  {' ' * len(shown)}^" in error


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("true".ljust(limits.CONDITION_CHARACTERS - 1).join("()"), "CONDITION_CHARACTERS"),
        (f"args.a < 0.{'1' * limits.NUMBER_DIGITS}", "NUMBER_DIGITS"),
        (f"args.a in [{'1,' * limits.CONDITION_NODES}]", "CONDITION_NODES"),
    ],
    ids=["text", "number", "tree"],
)
def test_a_condition_past_a_limit(text, words):
    assert words in error_of(rule(require=[text]))


@pytest.mark.parametrize("name", ["size", "a b"])
def test_a_bad_name_is_reported_on_its_own_line(name):
    write({"policy.yaml": f"version: 1\nlookups:\n  {name}:\n    tool: t\n"})
    with pytest.raises(BuildError, match=r"^policy\.yaml:3: "):
        Policy.load("policy.yaml")


def test_the_form_under_which_counts_are_stored_never_changes():
    text = "sum(args.lines.map(a, a.taxes.exists(b, b > a.low) ? 1.50 : 0))"
    assert Vocabulary({}, {}).condition(text).normal_form == (
        '(sum (map (. args "lines") true (_?_:_ (exists (. #0 "taxes") (_>_ #1 (. #0 "low")) #1) 1.5 0)))'
    )


def test_the_parts_that_must_all_hold_are_found_through_each_let():
    tree = Vocabulary({}, {"both": "args.a && args.b"}).condition("both && (args.c || args.d)").tree
    assert [*map(normal_form, conjuncts(tree))] == ['(. args "a")', '(. args "b")', '(_||_ (. args "c") (. args "d"))']


def test_without_the_cel_library_a_rule_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cel_expr_python", None)
    with pytest.raises(GovernedError, match=r"\[rules\]"):
        parsing._library.__wrapped__()


def test_a_bad_pattern_prints_nothing_of_itself(capfd):
    assert "RE2" in error_of(rule(require=["args.a.matches('[secret')"])) and capfd.readouterr().err == ""


def test_a_condition_that_is_nested_too_deeply_is_a_slip():
    assert "can't be read" in error_of(rule(require=["(" * 300 + "true" + ")" * 300]))


def test_a_limit_on_another_sum_has_another_count():
    def counter(amount):
        [only] = rules_for({"limits": {"daily": {"tools": ["act"], "sum": amount, "max": 5}}}).business.limits
        return only.window.counter

    assert counter("size(args.x)") == counter("size( args['x'] )") != counter("size(args.urls)")
