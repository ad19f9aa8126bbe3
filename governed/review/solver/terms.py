"""Terms for data: its fields and items, the lists that conditions make of it, and walks over those.

Each part that is read is noted, so that `worlds` can put the data together again from the solver's answer.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from governed.review.rules.parameters import Schema
from governed.review.solver.argument_types import field_schema, is_usual, item_schema, may_be
from governed.review.solver.script import Rank, Script, with_index
from governed.review.solver.semantics import all_of, cases, literal


@dataclass(frozen=True, slots=True)
class Term:
    """A value of the sort `V`, and what is known of it without the solver."""

    text: str
    schema: Schema = field(default_factory=dict)
    is_validated: bool = False  # so `schema` is a fact, and not only the usual case
    items: Sequence[Term] | None = None  # of a list that is written out
    entries: Mapping[str | int, Term] | None = None  # of a map that is

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True)
class ListWalk:
    """What a body gives for the items of a list: for each index in turn, or for a variable that stands for any."""

    over: Term
    steps: Mapping[str, Sequence[str]]  # by index
    variable: str | None


class Terms:
    def __init__(self, script: Script) -> None:
        self.script = script
        self.parts: dict[tuple[str, str], str] = {}  # the name of each value that is read, by its holder's and key's
        self.sizes: dict[str, str] = {}  # by the name of a list or a map
        self.spellings: dict[str, str] = {}  # the name of the characters of a text, by the text's
        self.data: dict[str, None] = {}  # the names of all values that come from outside

    def outside(self, term: str, schema: Schema | None = None, *, is_validated: bool = False) -> Term:
        name = self.script.named(term)
        self.data[name] = None
        if schema:
            self.script.wish(f"(or (failed {name}) {is_usual(schema, name)})", Rank.POSSIBLE)
        if schema and is_validated:
            self.script.assume(f"(or (failed {name}) {may_be(schema, name)})", name)
        return Term(name, schema or {}, is_validated)

    def size(self, holder: Term) -> str:
        name = self.script.named(holder.text)
        self.sizes[name] = self.script.named(f"(count {name})", "Int")
        return self.sizes[name]

    def characters(self, value: Term) -> str:
        """Of a text, as one of Z3's strings."""
        script, name = self.script, self.script.named(value.text)
        script.has_characters = True
        self.spellings[name] = found = script.named(f"(characters {name})", "String")
        script.assume(f"(=> (is-Text {name}) (= (spelled {found}) {name}))", name)
        return found

    def at(self, holder: Term, index: str) -> Term:
        """`Err` if there is no such item."""
        found = self.outside(f"(at {holder} {index})", item_schema(holder.schema), is_validated=holder.is_validated)
        self.size(holder)
        self._note(holder, f"(Num (to_real {index}))", found)
        return found

    def entry(self, holder: Term, key: str, name: str | None = None) -> Term:
        """`Err` if there is no such key. `name` is the key, if it is written out."""
        if holder.entries is not None:
            pairs = ((f"(= {key} {literal(each)})", value.text) for each, value in holder.entries.items())
            return Term(self.script.named(cases(*pairs)))
        schema, is_required = ({}, False) if name is None else field_schema(holder.schema, name)
        found = self.outside(f"(entry {holder} {key})", schema, is_validated=holder.is_validated and is_required)
        is_there = f"(=> (is-Fields {holder}) (not (failed {found})))"
        if found.is_validated:
            self.script.assume(is_there, found.text)
        elif schema:
            self.script.wish(is_there, Rank.POSSIBLE)
        if name is None:
            self.script.wish(f"(or (failed {found}) (is-Text {key}))", Rank.POSSIBLE)  # as the keys of JSON are
        self._note(holder, key, found)
        return found

    def list_of(self, items: Sequence[Term]) -> Term:
        made = Term(self.script.unknown(f"list {' '.join(map(str, items))}"))
        content = [f"(or (failed {item}) (= {self.at(made, str(index))} {item}))" for index, item in enumerate(items)]
        self.script.assume(all_of(f"(is-Items {made})", f"(= (count {made}) {len(items)})", *content), made.text)
        return Term(self.unless_failed(items, made.text), items=items)

    def map_of(self, entries: Mapping[str | int, Term]) -> Term:
        pairs = [(literal(key), value) for key, value in entries.items()]
        made = Term(self.script.unknown(f"map {' '.join(f'{key} {value}' for key, value in pairs)}"))
        content = [f"(or (failed {value}) (= {self.entry(made, key)} {value}))" for key, value in pairs]
        self.script.assume(all_of(f"(is-Fields {made})", f"(= {self.size(made)} {len(pairs)})", *content), made.text)
        return Term(self.unless_failed([*entries.values()], made.text), entries=entries)

    def unless_failed(self, operands: Sequence[Term], result: str) -> str:
        return self.script.named(cases(*((f"(failed {each})", each.text) for each in operands), otherwise=result))

    def walk(self, over: Term, body: Callable[[Term, str], Sequence[str]]) -> ListWalk:
        """`body` gets an item and its index."""
        if over.items is not None:
            return ListWalk(over, {str(index): body(item, str(index)) for index, item in enumerate(over.items)}, None)
        self.script.is_whole = False
        if self.script.extent is None:
            with self.script.any_index() as index:
                return ListWalk(over, {index: body(self.at(over, index), index)}, index)
        self.script.assume(f"(=> (is-Items {over}) (<= {self.size(over)} {self.script.extent}))")
        indexes = map(str, range(self.script.extent))
        return ListWalk(over, {index: body(self.at(over, index), index) for index in indexes}, None)

    def first(self, walk: ListWalk, stops: Callable[[str], str]) -> str:
        """The first result of the body's first term that `stops`, or `Null`."""
        over = walk.over

        def is_stop(index: str, value: str) -> str:
            return f"(and (within {over} {index}) {stops(value)})"

        if (index := walk.variable) is None:
            pairs = ((is_stop(each, step[0]), step[0]) for each, step in walk.steps.items())
            return self.script.named(cases(*pairs, otherwise="Null"))
        value = walk.steps[index][0]
        place = self.script.unknown(f"first {with_index(is_stop(index, value), index, 'index')}", "Int")
        found = with_index(value, index, place)
        is_least = f"(=> {is_stop(index, value)} (and (<= {place} {index}) {is_stop(place, found)}))"
        self.for_all(walk, is_least, place)
        return self.script.named(f"(ite {is_stop(place, found)} {found} Null)")

    def for_all(self, walk: ListWalk, formula: str, trigger: str) -> None:
        """For a walk with a variable. It is tried on the first item, and on each that anything else speaks of."""
        assert walk.variable
        self.script.assume(formula, trigger, f"(item {walk.over} {walk.variable})")
        self.script.assume(with_index(formula, walk.variable, "0"), trigger)

    def kept(self, walk: ListWalk, failure: str) -> Term:
        """The list of the changed items that pass. The body gave a failure, a test and a changed item."""
        over, script = walk.over, self.script
        meaning = f"kept {over} {' '.join(term for step in walk.steps.values() for term in step)}"
        made = Term(script.unknown(with_index(meaning, walk.variable or "", "index")))
        is_made = f"(and (is-Items {over}) (is-Null {failure}))"
        script.assume(f"(is-Items {made})", made.text)
        if walk.variable:
            self._relate(walk, made, is_made, meaning)
            return made
        place = "0"
        for index, (_, test, change) in walk.steps.items():
            passes = f"(and (within {over} {index}) (yes {test}))"
            script.assume(f"(=> (and {is_made} {passes}) (= (at {made} {place}) {change}))", made.text)
            place = script.named(f"(+ {place} (ite {passes} 1 0))", "Int")
        script.assume(f"(=> {is_made} (= {self.size(made)} {place}))", made.text)
        return made

    def _relate(self, walk: ListWalk, made: Term, is_made: str, meaning: str) -> None:
        """Each item that passes has a place in the new list, and each place has such an item."""
        assert walk.variable
        index, over, script = walk.variable, walk.over, self.script
        _, test, change = walk.steps[index]
        place, source = (script.unknown(f"{each} {index} {meaning}", "Int") for each in ("place", "source"))
        if keeps_all := test == literal(True):
            place = source = index
        script.assume(f"(=> {is_made} ({'=' if keeps_all else '<='} (count {made}) (count {over})))", made.text)
        passes = f"(and (within {over} {index}) (yes {test}))"
        is_placed = f"(and (within {made} {place}) (= (at {made} {place}) {change}))"
        comes_back = f"(= {with_index(source, index, place)} {index})"
        self.for_all(walk, f"(=> (and {is_made} {passes}) (and {is_placed} {comes_back}))", made.text)
        has_source = f"(and {with_index(passes, index, source)} (= {with_index(place, index, source)} {index}))"
        has_source = f"(and {has_source} (= (at {made} {index}) {with_index(change, index, source)}))"
        self.for_all(ListWalk(made, {}, index), f"(=> (and {is_made} (within {made} {index})) {has_source})", made.text)

    def _note(self, holder: Term, key: str, value: Term) -> None:
        if self.script.extent is not None:
            self.parts[self.script.named(holder.text), self.script.named(key)] = value.text
