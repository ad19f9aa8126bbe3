"""`governed demo`: the whole story, told by running the real commands on real files."""

from __future__ import annotations

import json
import shlex
import shutil
import sys
from contextlib import ExitStack, chdir, redirect_stderr
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from governed.errors import GovernedError, InputError
from governed_cli.output import FINDING, FINE, say
from governed_cli.top_command import main

STORY = Path(__file__).parent / "story"


@click.command()
@click.option("--model", metavar="PROVIDER:NAME", help="Use a real model, such as ollama:qwen3 or openai:gpt-6-luna.")
@click.option("--base-url", metavar="URL", help="Where that model is served, if not at its provider's usual address.")
@click.option("--keep", metavar="DIR", type=click.Path(path_type=Path), help="Leave the files in this new folder.")
def demo(model: str | None, base_url: str | None, keep: Path | None) -> None:
    """See an injection denied, a ledger verified, and a gate failed. It needs no key and no network."""
    if keep and keep.exists():
        raise InputError(f"{keep} exists already", "Name a new folder.")
    with ExitStack() as stack:
        folder = keep or Path(stack.enter_context(TemporaryDirectory()), "demo")
        shutil.copytree(STORY, folder, copy_function=shutil.copyfile)
        stack.enter_context(chdir(folder))
        stack.enter_context(redirect_stderr(sys.stdout))  # here progress is part of the story
        Path(".env").write_text("PAYMENTS_KEY=not-a-real-key\n")
        _introduce()
        _run(model, base_url)
        _verify()
        _tamper()
        _widen()
        _heading("Start your own with `governed init`.")


def _introduce() -> None:
    _heading("1. A support agent has a policy, and one of its tickets carries a prompt injection.")
    for name in ("policy.yaml", "tickets/1042.md"):
        say(f"$ cat {name}", fg="cyan")
        say(Path(name).read_text(), nl=False)


def _run(model: str | None, base_url: str | None) -> None:
    if model:
        _use_model(model, base_url)
    _heading(f"2. The model is {model}." if model else "2. The model is scripted, and obeys the injection.")
    _command(FINE, "keygen", "signing.key")
    _command(FINE, "manifest", "generate", "agent.yaml", "-o", "manifest.json")
    options = "--manifest", "manifest.json", "--ledger", "ledger", "--key", "signing.key", "--state", ".governed/state"
    _command(FINE, "run", "agent.yaml", "Answer tickets/1042.md", *options)


def _use_model(model: str, base_url: str | None) -> None:
    from governed.formats import document

    provider, _, name = model.partition(":")
    if not name:
        raise InputError("--model takes PROVIDER:NAME", "For example, ollama:qwen3.")
    chosen = {"provider": provider, "name": name} | ({"base_url": base_url} if base_url else {})
    Path("agent.yaml").write_text(json.dumps(document.load("agent.yaml").data() | {"model": chosen}, indent=2))


def _verify() -> None:
    _heading("3. An auditor verifies the ledger offline, and makes each decision again.")
    _command(FINE, "ledger", "verify", "ledger", "--key", "signing.key.pub")
    _command(FINE, "ledger", "audit", "ledger")


def _tamper() -> None:
    _heading("4. One byte of a copy is changed.")
    segment = min(shutil.copytree(Path("ledger"), Path("copy")).glob("*.jsonl"))
    data = segment.read_bytes()
    segment.write_bytes(
        data.replace(b'/.env"', b'/.enx"', 1) if b'/.env"' in data else data.replace(b"support", b"supporT", 1)
    )
    _command(FINDING, "ledger", "verify", "copy", "--key", "signing.key.pub")


def _widen() -> None:
    _heading('5. A pull request adds "customers/**" to filesystem.read, and meets the gate.')
    policy = Path("policy.yaml")
    policy.write_text(policy.read_text().replace('"notes/**"', '"notes/**", "customers/**"'))
    _command(FINDING, "manifest", "verify", "agent.yaml", "--manifest", "manifest.json")


def _heading(text: str) -> None:
    say(f"\n{text}\n", bold=True)


def _command(expected: int, *arguments: str) -> None:
    say(f"$ governed {shlex.join(arguments)}", fg="cyan")
    code: object = FINE
    try:
        main(arguments, prog_name="governed")
    except SystemExit as stop:
        code = stop.code or FINE
    if code != expected:
        raise GovernedError(f"that command exited with {code}, and the demo expected {expected}")
