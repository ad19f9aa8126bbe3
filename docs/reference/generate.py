"""Writes the reference pages in this folder from the code: `make reference`."""

import inspect
import json
import re
from importlib import import_module
from pathlib import Path
from typing import get_args

import click

from governed import Tool
from governed.ledger.records import Record, type_of
from governed_cli import main

HERE = Path(__file__).parent
SCHEMAS = HERE.parent.parent / "schemas"
MODULES = """
audit errors events guard ledger memory models orchestration review runtime skills testing tools
integrations.a2a integrations.cluster integrations.mcp integrations.server integrations.telemetry
"""
WIDTH = 110


def page(title, introduction, parts):
    made = "<!-- Made from the code by generate.py. Edit the code, then run `make reference`. -->"
    return "\n\n".join([f"# {title}", made, introduction, *filter(None, parts)]) + "\n"


def table(head, rows):
    lines = [head, ["---"] * len(head), *([cell.replace("|", " or ") for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def own_words(found):
    """Its docstring, unless a dataclass made that up."""
    text = vars(found).get("__doc__") if inspect.isclass(found) else found.__doc__
    return "" if not text or text.startswith(f"{getattr(found, '__name__', '')}(") else inspect.cleandoc(text)


# Python.


def api():
    top = import_module("governed")
    parts = []
    for module in [top, *(import_module(f"governed.{name}") for name in MODULES.split())]:
        parts += [f"## `{module.__name__}`", own_words(module).partition("\n\n")[0]]
        for name in sorted(name for name in module.__all__ if module is top or name not in top.__all__):
            parts += public_name(name, getattr(module, name))
    return page("Python API", "Every public name. What isn't listed here may change in any release.", parts)


def public_name(name, found):
    yield f"### `{name}`"
    if inspect.isclass(found):
        yield f"```py\n{outline(name, found)}\n```"
        yield own_words(found)
    elif inspect.isfunction(found):
        yield f"```py\n{signature(name, found)}\n```"
        yield own_words(found)
    elif isinstance(found, Tool):
        yield f"A [built-in tool](../tools.md#built-in-tools). {found.description}"
    else:
        yield f"```py\n{name} = {definition(name, found)}\n```"


def definition(name, found):
    text = re.sub(r"\b(?:[a-z_]+\.)+(?=[A-Z])", "", repr(found))
    return re.sub(r" at 0x\w+|[~+](?=[A-Z])", "", text).replace("'", '"')


def outline(name, kind):
    """The class as its user sees it: fields, the constructor, and methods with what they say of themselves."""
    ours = [each for each in reversed(kind.__mro__) if each.__module__.startswith("governed")]
    bases = ", ".join(base.__name__ for base in kind.__bases__ if base in ours or issubclass(base, Exception))
    members = {key: value for each in ours for key, value in vars(each).items()}
    lines = [*{line.partition(":")[0]: line for each in ours for line in fields_of(each)}.values()]
    for key, member in members.items():
        function = getattr(member, "fget", None) or getattr(member, "__func__", None) or getattr(member, "func", member)
        is_written = inspect.isfunction(function) and function.__code__.co_filename.endswith(".py")
        if is_written and (key == "__init__" or not key.startswith("_")) and function.__module__.startswith("governed"):
            is_property = not inspect.isroutine(member) or hasattr(member, "attrname")
            lines.append(f"{key}: {returned(function)}" if is_property else signature(key, function, member))
            lines += [f"    # {line}".rstrip() for line in own_words(function).splitlines() if line]
    body = "".join(f"\n    {line}" for text in lines for line in text.splitlines())
    return f"class {name}{f'({bases})' if bases else ''}{':' if body else ''}{body}"


def fields_of(kind):
    """As they are written, with their defaults and comments."""
    written = re.findall(r"^    ([a-z]\w*: .*)", inspect.getsource(kind).replace(kind.__doc__ or "\0", ""), re.M)
    return [re.sub(r"field\(.*\)", "...", line) for line in written]


def signature(name, function, member=None):
    words = []
    for each in inspect.signature(function).parameters.values():
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        if each.kind is each.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        if each.name not in ("self", "cls") and not each.name.startswith("_"):
            hint = "" if each.annotation is each.empty else f": {hint_text(each.annotation)}"
            words.append(f"{stars}{each.name}{hint}{default_of(each)}")
    start = f"{'async ' if inspect.iscoroutinefunction(function) else ''}def {name}("
    start = f"@{type(member).__name__}\n{start}" if isinstance(member, classmethod | staticmethod) else start
    end = ")" if name == "__init__" else f") -> {returned(function)}"
    line = f"{start}{', '.join(words)}{end}"
    return line if len(line) <= WIDTH else "\n".join([start, *(f"    {word}," for word in words), end])


def default_of(parameter):
    if (value := parameter.default) is parameter.empty:
        return ""
    return f" = {value!r}" if value == () or type(value) in (type(None), bool, int, float, str) else " = ..."


def returned(function):
    return hint_text(function.__annotations__.get("return", "Any"))


def hint_text(hint):
    return getattr(hint, "__forward_arg__", hint if isinstance(hint, str) else getattr(hint, "__name__", str(hint)))


# Commands.


def commands():
    introduction = (
        "The same as `governed COMMAND --help`. [Commands](../commands.md) has an overview, and the exit codes."
    )
    return page("Every command", introduction, described_command(click.Context(main, info_name="governed")))


def described_command(context):
    command = context.command
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    yield f"## `{context.command_path}`"
    yield inspect.cleandoc(command.help or "").replace("\b\n", "")
    if not isinstance(command, click.Group):
        yield f"```text\n{usage}\n```"
    records = [each.get_help_record(context) for each in command.params if isinstance(each, click.Option)]
    yield table(
        ["Option", "Meaning"], [[f"`{flags}`", text.replace("*", "\\*")] for flags, text in filter(None, records)]
    )
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from described_command(click.Context(command.get_command(context, name), context, name))


# Files.


def schema_of(kind):
    return json.loads((SCHEMAS / f"{kind}.schema.json").read_text())


def options_in(part, parts):
    """The alternatives at one place, each with whether it is the item of a list."""
    if "$ref" in part:
        return options_in(parts[part["$ref"].rpartition("/")[2]], parts)
    if "anyOf" in part:
        return [found for each in part["anyOf"] for found in options_in(each, parts)]
    if isinstance(part.get("items"), dict):
        return [(option, True) for option, _ in options_in(part["items"], parts)]
    return [(part, False)]


def takes(part, parts):
    words, options = {}, options_in(part, parts)
    for option, _ in options:
        kind = option.get("type", "any")
        kind = kind[0] if isinstance(kind, list) else kind
        values = option.get("enum") or ([option["const"]] if "const" in option else [])
        names = {"string": "text", "object": "mapping", "boolean": "true or false", "array": "list"}
        words |= dict.fromkeys([f"`{value}`" for value in values] or [names.get(kind, kind)])
    listed = [is_item for option, is_item in options if option.get("type") != "null"]
    text = ", ".join(words)
    return f"list of {text}" if listed and all(listed) else f"{text}; or a list" if any(listed) else text


def keys_in(part, parts, path=""):
    """Each key beneath, as its dotted path, what it takes and what it means."""
    seen = {}
    for option, _ in options_in(part, parts):
        inner = {f"{path}{key}": each for key, each in option.get("properties", {}).items() if key != "$schema"}
        for key, each in inner.items():
            seen.setdefault(key, [f"`{key}`", takes(each, parts), each.get("description", "")])
            seen |= {row[0]: row for row in keys_in(each, parts, f"{key}.")}
        if isinstance(free := option.get("additionalProperties"), dict):
            seen |= {row[0]: row for row in keys_in(free, parts, f"{path}NAME.")}
    return list(seen.values())


def policy_keys():
    policy, ceiling, trust = (keys_in(it, it.get("$defs", {})) for it in map(schema_of, ("policy", "ceiling", "trust")))
    head, parts = ["Key", "Takes", "Meaning"], []
    for section in dict.fromkeys(re.split("[.`]", row[0])[1] for row in policy):
        parts += [f"## `{section}`", table(head, [row for row in policy if re.split("[.`]", row[0])[1] == section])]
    parts += ["## Only in a ceiling", table(head, [row for row in ceiling if row not in policy])]
    parts += ["## The trust file", table(head, trust)]
    introduction = (
        "`NAME` is a name of your choosing. [Policy](../policy.md), [business rules](../business-rules.md) and\n"
        "[approvals](../approvals.md) explain the keys, with examples."
    )
    return page("Every policy key", introduction, parts)


def entries():
    parts, sections = schema_of("ledger-entry")["$defs"], []
    for record in sorted(get_args(Record), key=type_of):
        schema = parts[record.__name__]
        fields = {name: each for name, each in schema["properties"].items() if name != "type"}
        rows = [
            [f"`{name}`", takes(each, parts), "yes" if name in schema["required"] else ""]
            for name, each in fields.items()
        ]
        sections += [f"## `{type_of(record)}`", own_words(record), table(["Field", "Holds", "Always there"], rows)]
    introduction = (
        "Each entry also has `seq`, `prev`, `time`, `type` and `hash`. "
        "[The ledger's format](../ledger-format.md#entries)\nsays what the fields mean."
    )
    return page("Every type of entry", introduction, sections)


def pages():
    return {"api.md": api(), "commands.md": commands(), "policy-keys.md": policy_keys(), "entries.md": entries()}


if __name__ == "__main__":
    for name, text in pages().items():
        (HERE / name).write_bytes(text.encode())
