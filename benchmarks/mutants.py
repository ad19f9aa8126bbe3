"""Mutation testing: make one small change to the source at a time, and list the changes that no test notices.

    python -m benchmarks.mutants governed/ledger --tests tests/ledger tests/audit

It works on a copy of the checkout. The tests are collected once, and run once with probes in the source, to learn
which of them each mutant could disturb. Each mutant then gets a fork of that warm process, and the likeliest of those
tests, until one fails. Only code inside functions is changed, and what only a test's subprocess runs isn't reached.
One that "outlasted" --seconds has tests left to face, so try the list again with more: --again REPORT --seconds 60.
Write a test for each that is listed, or put it in mutants_left.txt under the reason why it does no harm.
"""

import argparse
import ast
import builtins
import gc
import importlib
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from multiprocessing.connection import Connection
from pathlib import Path
from types import CodeType, FunctionType

import pytest

from benchmarks.mutations import PROBE, Mutant, Place, mutants_of, probed
from tests.kit import VECTORS

ROOT = Path(__file__).resolve().parent.parent
LEFT = ROOT / "benchmarks/mutants_left.txt"
CACHED = type(cache(len))
DEAD = ("killed", "hung")
NEARBY = 8  # lines

Sighting = tuple[Place, bool]  # what stands there ran, and was true or false


@dataclass(slots=True, eq=False)
class Test:
    index: int
    seconds: float
    sightings: frozenset[Sighting]
    was_tried_alone: bool = False  # in the survey, it may have leant on what an earlier test left


class Campaign:
    """A pytest plugin that takes the place of pytest's own loop."""

    def __init__(self, files: list[Path], mutants: list[Mutant], seconds: float) -> None:
        self._files, self._mutants, self._seconds = files, mutants, seconds
        self._items: list[pytest.Item] = []
        self._functions: set[FunctionType] = set()
        self._caches: set[CACHED] = set()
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
        self._find_functions(names)
        *tests, modules = _forked(self._survey)
        for module in modules:  # or each fork would import them again
            with suppress(ImportError):  # one that a test wrote for itself
                importlib.import_module(module)
        self._find_functions(names)
        gc.freeze()
        os.environ["PYTHONDONTWRITEBYTECODE"] = "1"  # or a mutant's bytecode could pass for the restored file's
        totals: Counter[str] = Counter()
        for mutant in self._mutants:
            fate = self._fate(mutant, tests)
            totals[fate] += 1
            if fate not in DEAD:
                print(f"{fate:11} {mutant.node.lineno:4} {mutant.name}", flush=True)
        print(f"{len(self._mutants)} mutants:", ", ".join(f"{count} {fate}" for fate, count in totals.items()))
        session.testsfailed = sum(count for fate, count in totals.items() if fate not in DEAD)
        return True

    def _find_functions(self, names: set[str]) -> None:
        for each in gc.get_objects():
            if type(each) is FunctionType and each.__code__.co_filename in names:
                self._functions.add(each)
            elif type(each) is CACHED and each.__module__.startswith("governed."):
                self._caches.add(each)

    def _survey(self, pipe: Connection) -> None:
        """Sends each test that passes, and then the names of the modules that the tests imported."""
        sightings: set[Sighting] = set()

        def probe(place: Place, value: object) -> object:
            sightings.add((place, bool(value)))
            return value

        setattr(builtins, PROBE, probe)
        for file in self._files:
            self._load(file, probed(file))
        for index, item in enumerate(self._items):
            sightings.clear()
            began = time.monotonic()
            if self._passes(index):
                pipe.send(Test(index, time.monotonic() - began, frozenset(sightings)))
            else:
                print(f"left out, since it fails with no mutant: {item.nodeid}", flush=True)
        pipe.send(list(sys.modules))

    def _fate(self, mutant: Mutant, tests: list[Test]) -> str:
        disturbing = {(mutant.place, value) for value in mutant.matters_when}
        reaching = [test for test in tests if not disturbing.isdisjoint(test.sightings)]
        if not reaching:
            return "not reached"
        # A test that takes a rare way through the lines nearby is the likeliest to notice.
        neighbours = (each for each in self._mutants if abs(each.node.lineno - mutant.node.lineno) <= NEARBY)
        nearby = {(each.place, value) for each in neighbours if each.file == mutant.file for value in (True, False)}
        ways = {test.index: test.sightings & nearby for test in reaching}
        takers = Counter(ways.values())
        reaching.sort(
            key=lambda test: test.seconds * takers[ways[test.index]] / (1 + self._kills[mutant.file, test.index])
        )
        chosen, seconds = [], 0.0
        for test in reaching:
            if not chosen or seconds + test.seconds <= self._seconds:
                chosen.append(test)
                seconds += test.seconds
        original = mutant.file.read_bytes()
        mutant.file.write_bytes(mutant.source())  # for the subprocesses of tests
        try:
            patience = [10, *(2 + 3 * test.seconds for test in chosen)]
            passed = _forked(partial(self._try, mutant.file, chosen), patience)
        finally:
            mutant.file.write_bytes(original)
        if not passed:
            raise SystemExit(f"{mutant.name} couldn't be applied")
        if all(passed) and len(passed) > len(chosen):
            return "survived" if len(chosen) == len(reaching) else "outlasted"
        last = chosen[sum(passed) - 1]
        if not last.was_tried_alone:
            if not self._passes_alone(mutant.file, last):
                print(f"left out, since it fails alone: {self._items[last.index].nodeid}", flush=True)
                tests.remove(last)
            if all(passed) or last not in tests:
                return self._fate(mutant, tests)
        self._kills[mutant.file, last.index] += 1
        return "hung" if all(passed) else "killed"

    def _passes_alone(self, file: Path, test: Test) -> bool:
        began = time.monotonic()
        passed = _forked(partial(self._try, file, [test]))
        test.seconds, test.was_tried_alone = time.monotonic() - began, True
        return passed == [True, True]

    def _try(self, file: Path, tests: list[Test], pipe: Connection) -> None:
        """Says when the mutant is in place, and then whether each test passes."""
        self._load(file, file.read_bytes())
        pipe.send(True)
        for test in tests:
            pipe.send(passed := self._passes(test.index))
            if not passed:
                return

    def _load(self, file: Path, source: bytes | ast.Module) -> None:
        """Gives the file's functions new code, in place."""
        name = os.path.abspath(file)
        codes = {(code.co_qualname, code.co_firstlineno): code for code in _codes(compile(source, name, "exec"))}
        for function in self._functions:
            old = function.__code__
            if old.co_filename == name and old.co_name != "<lambda>":
                new = codes[old.co_qualname, old.co_firstlineno]
                function.__code__ = new.replace(co_flags=old.co_flags)  # `types.coroutine` adds one

    def _passes(self, index: int) -> bool:
        for each in self._caches:  # or only the first test would run what is cached
            each.cache_clear()
        item, self._failed = self._items[index], False
        item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        return not self._failed


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _forked(work: Callable[[Connection], None], patience: Sequence[float] = ()) -> list:
    """What `work` sends from a fork, until it ends or a message is overdue. All that it started is then ended."""
    waits = iter(patience)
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
            while reading.poll(next(waits, None)) and (message := reading.recv()) is not StopIteration:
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
        environment = os.environ | {"PYTHONPATH": f"{copy}{os.pathsep}{copy / 'cli'}", "GOVERNED_VECTORS": str(VECTORS)}
        command = [sys.executable, "-m", "benchmarks.mutants", "--in-copy", *sys.argv[1:]]
        return subprocess.run(command, cwd=copy, env=environment).returncode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sources", nargs="+", type=Path, help="files or folders, from the project's root")
    parser.add_argument("--tests", nargs="+", required=True, help="as pytest takes them")
    parser.add_argument("--seconds", type=float, default=10, help="of tests for one mutant (default 10)")
    parser.add_argument("--again", type=Path, help="the absolute path of an earlier report: try only what it lists")
    parser.add_argument("--in-copy", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.in_copy:
        return run_in_a_copy()
    files = [file for each in options.sources for file in (sorted(each.rglob("*.py")) if each.is_dir() else [each])]
    mutants = [each for file in files for each in mutants_of(file)]
    known = {line for line in LEFT.read_text().splitlines() if line.partition(" ")[0] in map(str, files)}
    if gone := known - {each.name for each in mutants}:
        raise SystemExit("\n".join([f"Take these out of {LEFT.name}, since their code has changed:", *sorted(gone)]))
    print(f"{len(known)} of {len(mutants)} mutants are listed in {LEFT.name}, and aren't tried.", flush=True)
    mutants = [each for each in mutants if each.name not in known]
    if options.again:
        listed = options.again.read_text()
        mutants = [each for each in mutants if f"{each.name}\n" in listed]
    quiet = ["-p", "no:terminal", "-p", "no:cacheprovider", "--capture=sys", "--assert=plain", "--timeout=0"]
    campaign = Campaign(files, mutants, options.seconds)
    return pytest.main([*options.tests, *quiet, f"--basetemp={ROOT.parent / 'tmp'}"], plugins=[campaign])


if __name__ == "__main__":
    sys.exit(main())
