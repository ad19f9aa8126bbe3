"""Mutation testing: make one small change to the source at a time, and list the changes that no test notices.

    python benchmarks/mutants.py governed/ledger --tests tests/ledger tests/audit

It works on a copy of the checkout. The tests are collected once, and run once to learn which lines each one reaches.
Each mutant then gets a fork of that warm process, and the likeliest tests that reach its line, until one fails.
Only code inside functions is changed, and a line that only a test's subprocess reaches counts as not reached.
A survivor may only have outlasted --seconds, so try the list again with more: --again REPORT --seconds 60.
"""

import argparse
import ast
import gc
import importlib
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from types import CodeType, FrameType, FunctionType

import pytest

ROOT = Path(__file__).resolve().parent.parent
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
NEARBY = 8  # lines

Place = tuple[str, int]  # a file and a line


@dataclass(frozen=True, slots=True)
class Mutant:
    file: Path
    node: ast.expr | ast.stmt
    replacement: str
    change: str

    def __str__(self) -> str:
        return f"{self.file}:{self.node.lineno}:{self.node.col_offset}: {self.change}"

    def source(self) -> bytes:
        """The changed file, in which every other line keeps its number."""
        lines, node = self.file.read_bytes().splitlines(keepends=True), self.node
        before = b"".join(lines[: node.lineno - 1]) + lines[node.lineno - 1][: node.col_offset]
        after = lines[node.end_lineno - 1][node.end_col_offset :] + b"".join(lines[node.end_lineno :])
        padding = "\n" * (node.end_lineno - node.lineno)
        text = f"({self.replacement}{padding})" if isinstance(node, ast.expr) else self.replacement + padding
        return before + text.encode() + after


def mutants_of(file: Path) -> Iterator[Mutant]:
    tree = ast.parse(file.read_bytes())
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    inside = {node for function in functions for statement in function.body for node in ast.walk(statement)}
    # Python 3.11 doesn't give a true place to what stands in an f-string, and a pattern takes no expression.
    left_alone = {node for each in inside if isinstance(each, ast.JoinedStr | ast.pattern) for node in ast.walk(each)}
    for node in ast.walk(tree):
        if node in inside and node not in left_alone:
            yield from _mutants_at(file, node)


def _mutants_at(file: Path, node: ast.AST) -> Iterator[Mutant]:
    """What is switched off stays in the text, since a function's closure must keep its names."""

    def changed(old: ast.expr, new: str) -> Mutant:
        return Mutant(file, old, new, f"`{_short(old)}` -> `{new[:70]}`")

    def forced(condition: ast.expr, value: bool) -> Mutant:
        new = f"True or ({ast.unparse(condition)})" if value else f"False and ({ast.unparse(condition)})"
        return Mutant(file, condition, new, f"`{_short(condition)}` -> {value}")

    match node:
        case ast.Compare(left, operators, others):
            for index, operator in enumerate(operators):
                for other in COMPARISONS[type(operator)]:
                    swapped = [*operators[:index], other(), *operators[index + 1 :]]
                    yield changed(node, ast.unparse(ast.Compare(left, swapped, others)))
        case ast.BoolOp(operator, operands):
            yield from (forced(each, isinstance(operator, ast.And)) for each in operands)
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


@dataclass(frozen=True, slots=True)
class Test:
    index: int
    seconds: float
    reaches: frozenset[Place]


class Campaign:
    """A pytest plugin that takes the place of pytest's own loop."""

    def __init__(self, files: list[Path], mutants: list[Mutant], seconds: float) -> None:
        self._files, self._mutants, self._seconds = files, mutants, seconds
        self._items: list[pytest.Item] = []
        self._functions: list[FunctionType] = []
        self._kills: Counter[tuple[Path, int]] = Counter()  # by file and test
        self._failed = False

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._failed = self._failed or report.failed

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Iterator[None]:
        item.repr_failure = lambda *_, **__: "failed"  # a traceback takes longer than most tests
        return (yield)

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if session.testsfailed or not session.items:
            raise SystemExit("The tests can't be collected. Run them with pytest to see why.")
        self._items = session.items
        names = {os.path.abspath(file) for file in self._files}
        for file in self._files:
            importlib.import_module(".".join(file.with_suffix("").parts).removesuffix(".__init__"))
        *tests, modules = _forked(partial(self._survey, names), None)
        for module in modules:  # or each fork would import them again
            with suppress(ImportError):  # one that a test wrote for itself
                importlib.import_module(module)
        functions = (each for each in gc.get_objects() if type(each) is FunctionType)
        self._functions = [each for each in functions if each.__code__.co_filename in names]
        gc.freeze()
        totals: Counter[str] = Counter()
        for mutant in self._mutants:
            fate = self._fate(mutant, tests)
            totals[fate] += 1
            if fate != "killed":
                print(f"{fate:11} {mutant}", flush=True)
        print(f"{len(self._mutants)} mutants:", ", ".join(f"{count} {fate}" for fate, count in totals.items()))
        return True

    def _survey(self, names: set[str], pipe: Connection) -> None:
        """Sends each test that passes, and then the names of the modules that the tests imported."""
        reached: set[Place] = set()

        def trace(frame: FrameType, *_: object) -> object:
            if frame.f_code.co_filename not in names:
                return None
            reached.add((frame.f_code.co_filename, frame.f_lineno))
            return trace

        threading.settrace(trace)
        for index, item in enumerate(self._items):
            reached.clear()
            began = time.monotonic()
            sys.settrace(trace)
            if self._passes(index):
                pipe.send(Test(index, time.monotonic() - began, frozenset(reached)))
            else:
                print(f"left out, since it fails with no mutant: {item.nodeid}", flush=True)
        pipe.send(list(sys.modules))

    def _fate(self, mutant: Mutant, tests: list[Test]) -> str:
        name = os.path.abspath(mutant.file)
        places = {(name, line) for line in range(mutant.node.lineno, mutant.node.end_lineno + 1)}
        reaching = [test for test in tests if not places.isdisjoint(test.reaches)]
        if not reaching:
            return "not reached"
        # A test that takes a rare way through the lines nearby is the likeliest to notice.
        nearby = {(name, line) for line in range(mutant.node.lineno - NEARBY, mutant.node.end_lineno + NEARBY + 1)}
        ways = {test.index: test.reaches & nearby for test in reaching}
        takers = Counter(ways.values())
        reaching.sort(
            key=lambda test: test.seconds * takers[ways[test.index]] / (1 + self._kills[mutant.file, test.index])
        )
        chosen, seconds = [], 0.0
        for test in reaching:
            if seconds < self._seconds:
                chosen.append(test)
                seconds += test.seconds
        original = mutant.file.read_bytes()
        mutant.file.write_bytes(mutant.source())  # for the subprocesses of tests
        try:
            patience = 2 + 3 * max(test.seconds for test in chosen)
            passed = _forked(partial(self._try, mutant.file, chosen), patience)
        finally:
            mutant.file.write_bytes(original)
        if not passed:
            raise SystemExit(f"{mutant} couldn't be applied")
        if all(passed) and len(passed) > len(chosen):
            return "survived"
        self._kills[mutant.file, chosen[sum(passed) - 1].index] += 1
        return "hung" if all(passed) else "killed"

    def _try(self, file: Path, tests: list[Test], pipe: Connection) -> None:
        """Says when the mutant is in place, and then whether each test passes."""
        name = os.path.abspath(file)
        codes = {
            (code.co_qualname, code.co_firstlineno): code for code in _codes(compile(file.read_bytes(), name, "exec"))
        }
        for function in self._functions:
            old = function.__code__
            if old.co_filename == name and old.co_name != "<lambda>":
                function.__code__ = codes[old.co_qualname, old.co_firstlineno]
        pipe.send(True)
        for test in tests:
            pipe.send(passed := self._passes(test.index))
            if not passed:
                return

    def _passes(self, index: int) -> bool:
        item, self._failed = self._items[index], False
        item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        return not self._failed


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _forked(work: Callable[[Connection], None], patience: float | None) -> list:
    """What `work` sends from a fork, until it ends or is silent for too long. All that it started is then ended."""
    reading, writing = multiprocessing.Pipe(duplex=False)
    if (child := os.fork()) == 0:
        try:
            os.setsid()
            work(writing)
            writing.send(StopIteration)
        finally:
            os._exit(0)
    writing.close()
    sent = []
    try:
        with suppress(EOFError):
            while reading.poll(patience) and (message := reading.recv()) is not StopIteration:
                sent.append(message)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(child, signal.SIGKILL)
        os.waitpid(child, 0)
        reading.close()
    return sent


def run_in_a_copy() -> int:
    listed = subprocess.check_output(["git", "ls-files", "-z", "-co", "--exclude-standard"], cwd=ROOT, text=True)
    with tempfile.TemporaryDirectory(prefix="mutants-") as folder:
        copy = Path(folder, "tree").resolve()
        for name in listed.split("\0"):
            if (ROOT / name).is_file():
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, copy / name)
        environment = os.environ | {"PYTHONPATH": f"{copy}{os.pathsep}{copy / 'cli'}"}
        command = [sys.executable, "-P", "benchmarks/mutants.py", "--in-copy", *sys.argv[1:]]
        return subprocess.run(command, cwd=copy, env=environment).returncode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sources", nargs="+", type=Path, help="files or folders, from the project's root")
    parser.add_argument("--tests", nargs="+", required=True, help="as pytest takes them")
    parser.add_argument("--seconds", type=float, default=3, help="of tests for one mutant (default 3)")
    parser.add_argument("--again", type=Path, help="the absolute path of an earlier report: try only what it lists")
    parser.add_argument("--in-copy", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.in_copy:
        return run_in_a_copy()
    files = [file for each in options.sources for file in (sorted(each.rglob("*.py")) if each.is_dir() else [each])]
    mutants = [each for file in files for each in sorted(mutants_of(file), key=lambda each: each.node.lineno)]
    if options.again:
        listed = options.again.read_text()
        mutants = [each for each in mutants if str(each) in listed]
    quiet = ["-p", "no:terminal", "-p", "no:cacheprovider", "--capture=sys", "--assert=plain", "--timeout=0"]
    campaign = Campaign(files, mutants, options.seconds)
    return pytest.main([*options.tests, *quiet, f"--basetemp={ROOT.parent / 'tmp'}"], plugins=[campaign])


if __name__ == "__main__":
    sys.exit(main())
