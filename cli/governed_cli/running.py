"""What `run` and `resume` share: their options, showing a run as it goes, and reporting how it ended."""

from __future__ import annotations

import asyncio
import json
import shlex
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Literal

import click
from click.core import ParameterSource

from governed.agent.definition import compiled
from governed.errors import GovernedError, ModelError
from governed.formats.text import inert
from governed.models.messages import usage_to_data
from governed_cli.agents import Command, json_option, state_option
from governed_cli.ledgers import LEDGER, open_ledger, signing_key, signing_key_option, vouching_given
from governed_cli.output import FINDING, FINE, INCOMPLETE, complain, note, print_json, say

if TYPE_CHECKING:
    from governed import Agent, Result, Runtime
    from governed.events import Event
    from governed.guard import ApprovalRequest

_VOUCHING = ("witnesses", "timestamps", "max_unwitnessed")

notify_option = click.option(
    "--notify",
    metavar="URL",
    multiple=True,
    envvar="GOVERNED_NOTIFY",
    help="A webhook, or slack:URL, to tell of waiting calls, expiries and a failing ledger.",
)
shadow_option = click.option(
    "--shadow", metavar="FILE", multiple=True, help="Also record what this manifest would decide."
)


def reviewed_options(command: Command) -> Command:
    command = click.option("--reviews", metavar="DIR", help="Default: reviews, beside the trust file.")(command)
    return click.option("--trust", metavar="FILE", help="Refuse a manifest that its reviewers haven't signed.")(command)


def runtime_options(command: Command) -> Command:
    """For `open_runtime`, and `as_json`."""
    return storage_options(json_option(command))


def storage_options(command: Command) -> Command:
    """For `open_runtime`."""
    for option in (
        click.option("--public-url", metavar="URL", help="Of the approver's page, for the link in each notice."),
        notify_option,
        click.option("--carry-over", is_flag=True, help="Let paused runs go on under the current manifest."),
        click.option("--keep-journal", is_flag=True, help="Keep the finished run's journal, for `replay`."),
        shadow_option,
        reviewed_options,
        click.option("--manifest", metavar="FILE", help="Refuse to run under any other hash."),
        state_option,
        click.option("--payload-key", metavar="FILE", help="Keep arguments and results, encrypted with this key."),
        signing_key_option,
        click.option("--ledger", metavar="DIR", help="Default: .governed/ledger."),
    ):
        command = option(command)
    return command


def open_runtime(
    *,
    ledger: str | None,
    state: str | None,
    manifest: str | None,
    keep_journal: bool,
    key: str | None = None,
    payload_key: str | None = None,
    workspace: str = ".",
    attended: bool = True,
    sync: Literal["always", "os"] = "always",
    carry_over: bool = False,
    notify: Sequence[str] = (),
    public_url: str | None = None,
    shadow: Sequence[str] = (),
    trust: str | None = None,
    reviews: str | None = None,
) -> Runtime:
    from governed import Runtime
    from governed.runtime.approvals.terminal import ask_on_terminal

    return Runtime(
        ledger=open_ledger(ledger or LEDGER, key=signing_key(key), payload_key=payload_key, sync=sync),
        state=state,
        workspace=workspace,
        manifests=[manifest] if manifest else None,
        approver=ask_on_terminal if attended and sys.stdin.isatty() and sys.stderr.isatty() else None,
        keep_journals=keep_journal,
        carry_over=carry_over,
        notify=notify,
        public_url=public_url,
        shadow=shadow,
        trust=trust,
        reviews=reviews,
    )


def watch(runtime: Runtime, agent: Agent[Any, Any], start: Callable[[], Awaitable[Result[Any]]], as_json: bool) -> None:
    """Run to the end, print the result, and exit."""
    from governed.runtime.runtime import engine_of

    engine_of(runtime).controls.check_shadows([agent.name])
    progress = _Progress(stream_text=not as_json and sys.stderr.isatty())
    runtime.listen(progress)

    async def conduct() -> Result[Any]:
        async with runtime:
            return await start()

    with redirect_stdout(sys.stderr):  # a tool may print
        result = asyncio.run(conduct())
    progress.end_line()
    output = compiled(agent).output.text(result.output) if result.status == "completed" else None
    if as_json:
        print_json(
            _as_data(result, json.loads(output) if output and compiled(agent).output.schema is not None else output)
        )
    elif output == "":
        note("The model's last reply was empty.")
    elif output is not None and not (sys.stdout.isatty() and progress.last_text == output):
        say(output)
    if result.error and click.get_current_context().find_root().params["debug"]:
        raise result.error
    sys.exit(_explain_end(result))


def _as_data(result: Result[Any], output: Any) -> dict[str, Any]:
    data = {"output": output, "status": result.status, "usage": usage_to_data(result.usage), "run_id": result.run_id}
    waiting = [asdict(request) for request in result.approvals]
    return data | {"manifest": result.manifest, "reason": result.reason, "approvals": waiting}


def _explain_end(result: Result[Any]) -> int:
    if result.status == "completed":
        return FINE
    if result.status == "paused":
        note(f"Run {result.run_id} is paused. {result.reason}", fg="yellow")
        for request in result.approvals:
            note(f"  {_how_to_approve(request)}")
        note(f"  {_resume_command(result)}")
        return INCOMPLETE
    advice = result.error.advice if isinstance(result.error, GovernedError) else ""
    complain(f"the run {'failed' if result.error else 'was stopped'}: {result.reason}", advice)
    if isinstance(result.error, ModelError):
        note(f"To try again from there: {_resume_command(result)}")
    return FINDING


def _resume_command(result: Result[Any]) -> str:
    agent = shlex.quote(click.get_current_context().params["agent"])
    repeated = _as_given("profile", "state", "ledger", "key", "payload_key", "manifest", "keep_journal", "carry_over")
    repeated += _as_given("trust", "reviews", "shadow", "notify", "public_url", *_VOUCHING)
    return f"governed resume {agent} {result.run_id}{repeated}"


def _how_to_approve(request: ApprovalRequest) -> str:
    if (
        request.requester
        and any(need.confirm for need in request.needs)
        and request.requester not in request.approved_by
    ):
        return f"{request.requester} must confirm {request.call}: resume on a terminal, or use the approver's page."
    needs_proof = bool(request.required) or sum(need.count for need in request.needs if not need.confirm) > 1
    if needs_proof and not request.keys:
        return f"The policy lists no approvals.keys, so {request.call} takes `runtime.approve` with a Principal."
    approver = "--key FILE" if needs_proof else "--by NAME"
    tenant = f" --tenant {shlex.quote(request.tenant)}" if request.tenant else ""
    repeated = _as_given("state", "ledger", "key", "payload_key", *_VOUCHING, key="--ledger-key")
    return f"governed approvals approve {shlex.quote(request.call)} {approver}{tenant}{repeated}"


def _as_given(*names: str, **renamed: str) -> str:
    """Those of these options that stood on the command line, to type again. `renamed` are another command's flags."""
    context, words = click.get_current_context(), []
    values = context.params | vouching_given()
    flags = {option.name: option.opts[0] for option in context.command.params} | renamed
    for name in names:
        if context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            for value in values[name] if isinstance(values[name], tuple) else [values[name]]:
                words.append(flags[name])
                if isinstance(value, str):
                    words.append("URL" if _may_hold_a_secret(name, value) else value)
    return "".join(f" {shlex.quote(word)}" for word in words)


def _may_hold_a_secret(option: str, value: str) -> bool:
    from governed.runtime.state.choosing import is_url

    if option in (*_VOUCHING, "public_url"):
        return "@" in value or "?" in value
    return option == "notify" or is_url(value)


class _Progress:
    def __init__(self, stream_text: bool) -> None:
        self._stream_text = stream_text
        self._calls: dict[str, str] = {}
        self._in_line = False
        self.last_text = ""

    def __call__(self, event: Event) -> None:
        from governed import events

        match event:
            case events.StepStarted():
                self.end_line()
                self.last_text = ""
            case events.TextDelta(text=text) | events.ReasoningDelta(text=text) if self._stream_text:
                note(text, nl=False, dim=isinstance(event, events.ReasoningDelta))
                self._in_line = not text.endswith("\n")
                self.last_text += text if isinstance(event, events.TextDelta) else ""
            case events.ToolRequested(call_id=call_id, call=call):
                self.end_line()
                arguments = (
                    call.arguments
                    if isinstance(call.arguments, str)
                    else json.dumps(call.arguments, default=str, ensure_ascii=False)
                )
                self._calls[call_id] = inert(f"{call.name} {arguments}"[:160])
            case events.ToolDenied(outcome=outcome):
                note(f"deny   {self._calls.pop(outcome.call_id)}", fg="red")
                for line in filter(None, (outcome.reason, outcome.advice)):
                    note(f"       {inert(line)}")
            case events.ToolFinished(outcome=outcome):
                note(f"allow  {self._calls.pop(outcome.call_id)}", fg="green")
                if not outcome.ok:
                    note(f"       {inert(outcome.text[:300])}")
                if outcome.advice and outcome.advice not in outcome.text[:300]:
                    note(f"       {inert(outcome.advice)}")

    def end_line(self) -> None:
        if self._in_line:
            note()
        self._in_line = False
