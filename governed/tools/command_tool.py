"""The built-in `run_command`."""

from __future__ import annotations

from typing import Any

from governed.tools.child_process import run_program
from governed.tools.context import Context, permit_of
from governed.tools.declaring import Tool
from governed.tools.markers import Argv


class _RunCommand(Tool):
    name = "run_command"
    risk = "high"
    effects = ("command",)
    sandbox = True

    async def run(self, ctx: Context, argv: Argv) -> dict[str, Any]:
        """Run a program in the workspace, and return its exit status and output. No shell reads the arguments.

        Args:
            argv: The program's name, then each argument.
        """
        from governed.sandbox.toolchains import for_toolchains

        permit = permit_of(ctx)
        sandbox, withheld = permit.sandbox()
        ended = await run_program(*for_toolchains(argv, sandbox))
        permit.advice = ended.advice
        note = " ".join(filter(None, (withheld, ended.stopped, ended.advice if ended.status else "")))
        noted = {"note": note} if note else {}
        return {"exit_status": ended.status, **noted, "stdout": ended.output.text, "stderr": ended.errors.text}

    def _check_sandbox(self) -> None:
        """It is the program that is confined, and not `run`."""

    async def _execute(self, context: Context, arguments: dict[str, Any]) -> Any:
        return await self.run(context, **arguments)


run_command: Tool = _RunCommand()
