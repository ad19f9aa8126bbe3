"""The source can be read in one direction, and a search for a name finds one thing."""

import ast
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import grimp
import pytest

from governed_cli.top_command import COMMANDS

ROOT = Path(__file__).parent.parent
STATE = "governed.runtime.state"
FRAMEWORKS = "governed.integrations.frameworks"

# Each shared name, with the only places that may hold it.
SHARED_MODULES = {
    # The same part of each of the two stores.
    "counters": {f"{STATE}.postgres", f"{STATE}.sqlite"},
    "database": {f"{STATE}.postgres", f"{STATE}.sqlite"},
    "journals": {f"{STATE}.postgres", f"{STATE}.sqlite"},
    "vectors": {f"{STATE}.postgres", f"{STATE}.sqlite"},
    # The protocol, and the two stores that follow it.
    "store": {STATE, f"{STATE}.postgres", f"{STATE}.sqlite"},
    # One module, and its released import path.
    "migrations": {f"{STATE}.postgres", "governed.runtime.postgres"},
}
SHARED_CLASSES = {
    # Each store's way to its database.
    "Database": {f"{STATE}.postgres.database", f"{STATE}.sqlite.database"},
    # The same adapter, for each framework.
    "Guarded": {f"{FRAMEWORKS}.langchain", f"{FRAMEWORKS}.openai_agents", f"{FRAMEWORKS}.pydantic_ai"},
}


def source_files():
    """Each with its dotted name."""
    for package in (ROOT / "governed", ROOT / "cli" / "governed_cli"):
        for file in package.rglob("*.py"):
            yield ".".join(file.relative_to(package.parent).with_suffix("").parts), file


def shared(names_and_places):
    found = defaultdict(set)
    for name, place in names_and_places:
        found[name].add(place)
    return {name: places for name, places in found.items() if len(places) > 1}


def test_no_file_imports_itself_by_way_of_others():
    """An import counts inside a function too, and under `TYPE_CHECKING`."""
    graph = grimp.build_graph("governed", "governed_cli", exclude_type_checking_imports=False, cache_dir=None)
    assert {"governed.runtime.runtime", "governed_cli.run"} <= graph.modules
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))


def test_no_two_modules_share_a_name():
    """A command's module is found by the word that users type, so it may be named for what it is about."""
    commands = {f"governed_cli.{name}" for name in COMMANDS}
    modules = [module.rpartition(".") for module, _ in source_files() if module not in commands]
    assert shared((name, package) for package, _, name in modules if not name.startswith("__")) == SHARED_MODULES


def test_no_two_classes_share_a_name():
    classes = [
        (node.name, module)
        for module, file in source_files()
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.ClassDef)
    ]
    assert shared(classes) == SHARED_CLASSES
