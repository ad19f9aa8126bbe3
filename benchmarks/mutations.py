"""The small changes that `mutants.py` makes to a file, and the probes that tell which tests a change could disturb."""

import ast
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

COMPARISONS: dict[type[ast.cmpop], tuple[type[ast.cmpop], ...]] = {
    ast.Eq: (ast.NotEq,),
    ast.NotEq: (ast.Eq,),
    ast.Lt: (ast.LtE, ast.GtE),
    ast.LtE: (ast.Lt, ast.Gt),
    ast.Gt: (ast.GtE, ast.LtE),
    ast.GtE: (ast.Gt, ast.Lt),
    ast.Is: (ast.IsNot,),
    ast.IsNot: (ast.Is,),
    ast.In: (ast.NotIn,),
    ast.NotIn: (ast.In,),
}
OPPOSITES = {"any": "all", "all": "any", "min": "max", "max": "min"}
PROBE = "__probe__"  # the name under which probed code calls `probe(place, value)`, which returns the value

Place = str  # a file, and the line and column at which a node begins and ends


@dataclass(frozen=True)
class Mutant:
    file: Path
    node: ast.expr | ast.stmt
    replacement: str
    change: str
    matters_when: tuple[bool, ...] = (True, False)  # forcing a condition changes nothing while it has that value
    name: str = ""  # which outlasts edits to other functions

    @cached_property
    def place(self) -> Place:
        return _place(self.file, self.node)

    def source(self) -> bytes:
        """The changed file, in which every other line keeps its number."""
        lines, node = self.file.read_bytes().splitlines(keepends=True), self.node
        before = b"".join(lines[: node.lineno - 1]) + lines[node.lineno - 1][: node.col_offset]
        after = lines[node.end_lineno - 1][node.end_col_offset :] + b"".join(lines[node.end_lineno :])
        padding = "\n" * (node.end_lineno - node.lineno)
        text = f"({self.replacement}{padding})" if isinstance(node, ast.expr) else self.replacement + padding
        return before + text.encode() + after


def mutants_of(file: Path) -> list[Mutant]:
    found, seen = [], Counter()
    for function, node in _nodes(ast.parse(file.read_bytes())):
        for mutant in _mutants_at(file, node):
            name = f"{file} {function}: {mutant.change}"
            seen[name] += 1
            found.append(replace(mutant, name=name if seen[name] == 1 else f"{name} #{seen[name]}"))
    return found


def probed(file: Path) -> ast.Module:
    """The file with a probe round each expression that has a mutant, and before each such statement."""
    places = {mutant.place for mutant in mutants_of(file)}

    class Probing(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST | list[ast.AST]:
            self.generic_visit(node)
            if not isinstance(node, ast.expr | ast.stmt) or (place := _place(file, node)) not in places:
                return node
            value = node if isinstance(node, ast.expr) else ast.Constant(True)
            call = ast.copy_location(ast.Call(ast.Name(PROBE, ast.Load()), [ast.Constant(place), value], []), node)
            return call if isinstance(node, ast.expr) else [ast.copy_location(ast.Expr(call), node), node]

    return ast.fix_missing_locations(Probing().visit(ast.parse(file.read_bytes())))


def _place(file: Path, node: ast.expr | ast.stmt) -> Place:
    return f"{file}:{node.lineno}:{node.col_offset}-{node.end_lineno}:{node.end_col_offset}"


def _nodes(node: ast.AST, names: tuple[str, ...] = (), is_inside: bool = False) -> Iterator[tuple[str, ast.AST]]:
    """Each node inside a function, with that function's name."""
    # Python 3.11 doesn't give a true place to what stands in an f-string, and a pattern takes no expression.
    if isinstance(node, ast.JoinedStr | ast.pattern):
        return
    if is_inside:
        yield ".".join(names), node
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        for statement in node.body:
            yield from _nodes(statement, (*names, node.name), is_inside or not isinstance(node, ast.ClassDef))
    else:
        for child in ast.iter_child_nodes(node):
            yield from _nodes(child, names, is_inside)


def _mutants_at(file: Path, node: ast.AST) -> Iterator[Mutant]:
    """What is switched off stays in the text, since a function's closure must keep its names."""

    def changed(old: ast.expr, new: str) -> Mutant:
        return Mutant(file, old, new, f"`{_short(old)}` -> `{new[:70]}`")

    def forced(condition: ast.expr, value: bool) -> Mutant:
        new = f"True or ({ast.unparse(condition)})" if value else f"False and ({ast.unparse(condition)})"
        return Mutant(file, condition, new, f"`{_short(condition)}` -> {value}", (not value,))

    match node:
        case ast.Compare(left, operators, others):
            for index, operator in enumerate(operators):
                for other in COMPARISONS[type(operator)]:
                    swapped = [*operators[:index], other(), *operators[index + 1 :]]
                    yield changed(node, ast.unparse(ast.Compare(left, swapped, others)))
        case ast.BoolOp(operator, operands):
            *others, last = (forced(each, isinstance(operator, ast.And)) for each in operands)
            yield from others
            if not isinstance(last.node, ast.Constant | ast.Tuple | ast.List | ast.Dict):  # a default is no condition
                yield replace(last, matters_when=(True, False))  # since it may be the value of the whole
        case ast.UnaryOp(ast.Not(), operand):
            yield changed(node, ast.unparse(operand))
        case ast.If(condition) | ast.IfExp(condition):
            yield from (forced(condition, value) for value in (True, False))
        case ast.comprehension(ifs=conditions):
            yield from (forced(each, True) for each in conditions)
        case ast.Constant(bool(value)):
            yield changed(node, str(not value))
        case ast.Constant(int(value)):
            yield changed(node, str(value + 1))
        case ast.Call(ast.Name(name)) if name in OPPOSITES:
            yield changed(node.func, OPPOSITES[name])
        case ast.Break() | ast.Continue():
            yield Mutant(file, node, "pass", f"drop `{_short(node)}`")
        case ast.Expr(ast.Constant()):  # a docstring
            pass
        case ast.Raise() | ast.Expr() | ast.AugAssign() | ast.Assign([ast.Attribute() | ast.Subscript()]):
            yield Mutant(file, node, f"if False: {ast.unparse(node)}", f"drop `{_short(node)}`")


def _short(node: ast.AST) -> str:
    return ast.unparse(node)[:70]
