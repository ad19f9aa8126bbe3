"""Turns a condition's tree into a term. It follows `conditions.evaluating`, errors and their order included."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from governed.policy.conditions.operations import FUNCTIONS
from governed.policy.conditions.syntax import (
    Apply,
    Constant,
    Earlier,
    Has,
    Let,
    ListOf,
    LookUp,
    Lookup,
    Macro,
    MapOf,
    Name,
    Node,
    Select,
    Variable,
)
from governed.review.rules.parameters import Schema
from governed.review.solver.guesses import GUESSED
from governed.review.solver.script import Rank
from governed.review.solver.semantics import FALSE, ON_CHARACTERS, TRUE, all_of, cases, literal
from governed.review.solver.terms import Term, Terms

Variables = Mapping[str, Term]

_ONLY_ON_TEXTS = ("startsWith", "endsWith", "contains")
_TEXT, _LIST = {"type": "string"}, {"type": "array"}
_PRINCIPAL = {"type": "object", "properties": {"id": _TEXT, "tenant": _TEXT}}
_LABELS = {"type": "array", "items": _TEXT}
_CALLS = {"type": "array", "items": {"type": "object", "properties": {"args": {"type": "object"}}}}


@dataclass(frozen=True, slots=True)
class Application:
    """Of a lookup, or of a function that the solver doesn't understand. These are names of terms."""

    function: Lookup | str
    operands: Sequence[str]
    result: str


class Translator:
    """For one call. All that it translates shares the call's arguments, principal, time and lookups."""

    def __init__(self, terms: Terms, parameters: Schema) -> None:
        self._terms = terms
        self._script = script = terms.script
        self.applications: dict[str, Application] = {}
        self.earlier: dict[str, Term] = {}
        self.roots = {
            "args": self._root("args", {**parameters, "type": "object"}),
            "principal": self._root("principal", _PRINCIPAL),
            "labels": self._root("labels", _LABELS),
            "now": Term(script.named(f"(Time (* 1000 {script.unknown('microseconds', 'Int')}))")),
        }

    def term(self, node: Node, variables: Variables) -> Term:
        terms = self._terms
        match node:
            case Constant(value):
                return Term(literal(value), _TEXT if isinstance(value, str) else {})
            case Name(name):
                return self.roots[name]
            case Variable(name):
                return variables[name]
            case Let(_, value):
                return self.term(value, {})
            case Earlier(tool):
                return self.earlier.setdefault(tool, self._root(f"earlier {literal(tool)}", _CALLS))
            case Select(operand, field):
                holder = self.term(operand, variables)
                found = terms.entry(holder, literal(field), field)
                return Term(terms.unless_failed([holder], found.text), found.schema, found.is_validated)
            case Has(operand, field):
                holder = self.term(operand, variables)
                is_there = f"(Truth (not (failed {terms.entry(holder, literal(field), field)})))"
                return Term(terms.unless_failed([holder], cases((f"(is-Fields {holder})", is_there))))
            case ListOf(items):
                return terms.list_of([self.term(each, variables) for each in items])
            case MapOf(keys, values):
                return terms.map_of({key: self.term(each, variables) for key, each in zip(keys, values, strict=True)})
            case LookUp(lookup, operands):
                return self._look_up(lookup, [self.term(each, variables) for each in operands])
            case Macro():
                return self._macro(node, variables)
            case Apply("timestamp" | "duration" as function, (Constant(value),)):
                return Term(literal(FUNCTIONS[function](value)))
            case Apply(function, operands):
                found = self._apply(function, [self.term(each, variables) for each in operands])
                if not variables:
                    self._script.wish(f"(not (failed {found}))", Rank.ORDINARY)
                return found

    def _root(self, meaning: str, schema: Schema) -> Term:
        root = self._terms.outside(self._script.unknown(meaning), schema, is_validated=True)
        self._script.assume(f"(is-{'Items' if schema['type'] == 'array' else 'Fields'} {root})")
        return root

    def _look_up(self, lookup: Lookup, operands: list[Term]) -> Term:
        by_name = sorted(zip(lookup.parameters, map(str, operands), strict=True))
        result = self._script.function(repr([lookup.tool, *dict(by_name)]), [value for _, value in by_name])
        found = self._terms.outside(f"(ite (failed {result}) Fatal {result})")
        self._note(lookup, operands, found.text)
        for each in operands:
            self._script.wish(f"(or (failed {each}) (is-Text {each}))", Rank.PLAIN)
        return Term(self._terms.unless_failed(operands, found.text))

    def _apply(self, function: str, operands: list[Term]) -> Term:
        match function, operands:
            case "_&&_" | "_||_", [left, right]:
                settling, other = (TRUE, FALSE) if function == "_||_" else (FALSE, TRUE)
                stops = ((f"(or (is-Fatal {each}) (= {each} {settling}))", each.text) for each in operands)
                return Term(self._script.named(cases(*stops, (f"(= {left} {right} {other})", other))))
            case "_?_:_", [test, first, second]:
                chosen = cases((f"(yes {test})", first.text), (f"(= {test} {FALSE})", second.text))
                return Term(self._terms.unless_failed([test], chosen))
            case "_[_]", [holder, key]:
                return self._index(holder, key)
            case "@in", [value, holder]:
                return self._is_in(value, holder)
        result = Term(self._script.named(self._script.operation(function, [*map(str, operands)])))
        if function in GUESSED:
            self._note(function, operands, result.text)
        if function in ON_CHARACTERS:
            self._relate_texts(function, operands, result)
        self._relate_lists(function, operands, result)
        is_a_list = function == "indexes" or (function == "_+_" and any(map(_is_a_list, operands)))
        return Term(result.text, _LIST, True) if is_a_list else result

    def _relate_texts(self, function: str, operands: list[Term], result: Term) -> None:
        """An operation that also takes numbers or lists is taken to be on those, unless an operand is surely text."""
        are_texts = all_of(*(f"(is-Text {each})" for each in operands))
        if function in _ONLY_ON_TEXTS or any(each.schema.get("type") == "string" for each in operands):
            meaning = ON_CHARACTERS[function].format(*map(self._terms.characters, operands), result=result)
            self._script.assume(f"(=> {are_texts} {meaning})", result.text)
        else:
            self._script.wish(f"(not {are_texts})", Rank.POSSIBLE)
            if function == "size":
                self._note(function, operands, result.text)

    def _relate_lists(self, function: str, operands: list[Term], result: Term) -> None:
        """What the operation has to do with the items of a list, which `semantics` leaves open."""
        terms, script = self._terms, self._script
        match function, operands:
            case "size", [holder]:
                terms.size(holder)
            case "_==_" | "_!=_", [left, right]:
                for one, other in ((left, right), (right, left)):
                    if one.items is not None:
                        self._equal_if_alike(one, other)
            case "sum", [values] if values.items is not None or script.extent is not None:
                steps = terms.walk(values, lambda item, _: [item.text]).steps.items()
                numbers = all_of(*(f"(=> (within {values} {index}) (is-Num {item}))" for index, (item,) in steps))
                total = " ".join(f"(ite (within {values} {index}) (num {item}) 0.0)" for index, (item,) in steps)
                exactly = cases((numbers, f"(Num (+ 0.0 0.0 {total}))"))
                script.assume(f"(=> (is-Items {values}) (= {result} {exactly}))", result.text)
            case "indexes", [values]:
                script.assume(f"(=> (is-Items {values}) (= (count {result}) {terms.size(values)}))", result.text)
                self._give_items(result, "(Num (to_real {index}))")
            case "_+_", [left, right] if any(_is_a_list(each) for each in operands):
                size = f"(+ {terms.size(left)} {terms.size(right)})"
                script.assume(f"(=> (is-Items {result}) (= (count {result}) {size}))", result.text)
                self._join(left, right, result)

    def _equal_if_alike(self, written: Term, other: Term) -> None:
        alike = [f"(= {self._terms.at(other, str(index))} {item})" for index, item in enumerate(written.items or ())]
        is_same = all_of(f"(is-Items {other})", f"(= {self._terms.size(other)} {len(alike)})", *alike)
        self._script.assume(f"(=> {is_same} (= {written} {other}))", written.text, other.text)

    def _give_items(self, made: Term, value: str) -> None:
        walk = self._terms.walk(made, lambda item, index: [f"(= {item} {value.format(index=index)})"])
        for index, (is_so,) in walk.steps.items():
            self._script.assume(f"(=> (within {made} {index}) {is_so})", f"(item {made} {index})")

    def _join(self, left: Term, right: Term, joined: Term) -> None:
        if self._script.extent is not None:  # so that the items of both are known
            for each in (left, right):
                self._terms.walk(each, lambda item, _: [item.text])
        later = f"(at {right} (- {{index}} (count {left})))"
        self._give_items(joined, f"(ite (within {left} {{index}}) (at {left} {{index}}) {later})")

    def _index(self, holder: Term, key: Term) -> Term:
        terms = self._terms
        if holder.entries is not None:
            return Term(terms.unless_failed([holder, key], terms.entry(holder, key.text).text))
        item = terms.at(holder, f"(to_int (num {key}))")
        found = cases(
            (f"(and (is-Items {holder}) (whole {key}))", item.text), otherwise=terms.entry(holder, key.text).text
        )
        return Term(terms.unless_failed([holder, key], found), item.schema, item.is_validated)

    def _is_in(self, value: Term, holder: Term) -> Term:
        terms, pairs = self._terms, []
        if holder.entries is None:
            walk = terms.walk(holder, lambda item, _: [f"(Truth (= {item} {value}))"])
            pairs.append((f"(is-Items {holder})", f"(Truth (yes {terms.first(walk, '(yes {})'.format)}))"))
        if not _is_a_list(holder):
            pairs.append((f"(is-Fields {holder})", f"(Truth (not (failed {terms.entry(holder, value.text)})))"))
            self._script.wish(f"(not (is-Fields {holder}))", Rank.PLAIN)
        return Term(terms.unless_failed([value, holder], cases(*pairs)))

    def _macro(self, node: Macro, variables: Variables) -> Term:
        terms, script = self._terms, self._script
        over = self._walkable(self.term(node.over, variables))

        def body(item: Term, _: str) -> list[str]:
            inside = {**variables, node.variable: item}
            test = self.term(node.test, inside).text
            if node.kind in ("all", "exists"):
                return [script.named(f"(test {test})")]
            change = self.term(node.change, inside).text
            return [script.named(f"(ite (yes {test}) {change} (test {test}))"), test, change]

        walk = terms.walk(over, body)
        if node.kind in ("all", "exists"):
            settling, other = (TRUE, FALSE) if node.kind == "exists" else (FALSE, TRUE)
            stop = terms.first(walk, lambda value: f"(or (is-Fatal {value}) (= {value} {settling}))")
            error = terms.first(walk, "(is-Err {})".format)
            result = cases((f"(not (is-Null {stop}))", stop), (f"(is-Null {error})", other))
        else:
            failure = terms.first(walk, "(failed {})".format)
            kept = terms.kept(walk, failure)
            made = kept.text if node.kind == "map" else f"(Truth (= (count {kept}) 1))"
            result = cases((f"(is-Null {failure})", made), otherwise=failure)
        result = terms.unless_failed([over], cases((f"(is-Items {over})", result)))
        if not variables:
            script.wish(f"(not (failed {result}))", Rank.ORDINARY)
        return Term(result, _LIST, True) if node.kind == "map" else Term(result)

    def _walkable(self, value: Term) -> Term:
        """A map stands for the list of its keys."""
        terms, script = self._terms, self._script
        if _is_a_list(value):
            return value
        if value.entries is not None:
            keys = terms.list_of([Term(literal(key)) for key in value.entries])
            return Term(terms.unless_failed([value], keys.text), items=keys.items)
        script.wish(f"(not (is-Fields {value}))", Rank.POSSIBLE)
        listed = f"(Items (items {script.function('keys', [value.text])}))"
        over = Term(script.named(cases((f"(is-Fields {value})", listed), otherwise=value.text)))
        script.assume(f"(= (count {over}) {terms.size(value)})", over.text)
        for index in range(script.extent or 0) if value.schema.get("type") == "object" else ():
            key = terms.at(over, str(index))
            script.wish(f"(or (failed {key}) (not (failed {terms.entry(value, key.text)})))", Rank.POSSIBLE)
        return over

    def _note(self, function: Lookup | str, operands: Sequence[Term], result: str) -> None:
        if self._script.extent is not None:
            names = [self._script.named(each.text) for each in operands]
            self.applications[f"{function} {result}"] = Application(function, names, result)


def _is_a_list(term: Term) -> bool:
    """It isn't a map, if it is anything."""
    return term.items is not None or (term.is_validated and term.schema.get("type") == "array")
