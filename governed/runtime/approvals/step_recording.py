"""Puts a case's steps into a ledger. They are stored first, so a process that dies in between loses none."""

from __future__ import annotations

from collections.abc import Collection

from msgspec.structs import replace

from governed.errors import LedgerError
from governed.ledger.recorder import Recorder
from governed.ledger.records import ApprovalDecided
from governed.ledger.segments import manifest_path
from governed.policy.principal import owner_key
from governed.runtime.approvals.cases import Case, Step
from governed.runtime.state.approval_table import ApprovalTable

_REMEMBERED = 4_096


class StepRecorder:
    def __init__(self, table: ApprovalTable) -> None:
        self._table = table
        self._shared: set[str] = set()  # the manifests that the state is known to hold
        self._written: dict[tuple[Recorder, str, int], None] = {}  # lately, so that two tasks don't both write a step

    async def share_manifest(self, recorder: Recorder, manifest: str) -> None:
        """A ledger holds each manifest that it names, and the host that takes an answer may never have run this one."""
        if manifest in self._shared:
            return
        try:
            text = manifest_path(recorder.folder, manifest).read_text("utf-8")
        except OSError as error:
            raise LedgerError(f"the ledger {recorder.folder} has lost a manifest: {error.strerror}") from error
        await self._table.keep_manifest(manifest, text)
        self._shared.add(manifest)

    async def can_name(self, recorder: Recorder, manifest: str) -> bool:
        if manifest_path(recorder.folder, manifest).exists():
            return True
        if (text := await self._table.manifest(manifest)) is None:
            return False
        recorder.store_manifest(manifest, lambda: text)
        return True

    async def write(self, recorder: Recorder, case: Case, *, with_copies: bool) -> list[int]:
        """The steps that no ledger holds, or `with_copies` all that this one lacks. Returns their numbers."""
        here = recorder.origin() if with_copies else None
        due = [step for step in case.steps if not step.ledgers or (here and here not in step.ledgers)]
        if not due or not await self.can_name(recorder, case.request.manifest):
            return []
        for step in due:
            if (key := (recorder, case.id, step.record.step)) not in self._written:
                _write(recorder, case, step)
                self._remember(key)
        await recorder.durable()
        return [step.record.step for step in due]

    def _remember(self, key: tuple[Recorder, str, int]) -> None:
        if len(self._written) >= _REMEMBERED:
            self._written = {}
        self._written[key] = None


def as_recorded(case: Case, numbers: Collection[int], origin: str) -> Case:
    """A refused answer is of no further use, and anyone can add one, so it is dropped."""
    steps = []
    for step in case.steps:
        if step.record.step not in numbers or origin in step.ledgers:
            steps.append(step)
        elif not (isinstance(step.record, ApprovalDecided) and step.record.refusal):
            steps.append(replace(step, ledgers=[*step.ledgers, origin]))
    return replace(case, steps=steps)


def _write(recorder: Recorder, case: Case, step: Step) -> None:
    record, request = step.record, case.request
    if step.ledgers:
        record = replace(record, copied_from=step.ledgers[0])
    if step.note and recorder.keeps_payloads:
        owner = request.requester and owner_key(request.requester, request.tenant)
        payload = {"call": case.call, "salt": case.salt, "reason": step.note.encode(errors="backslashreplace").decode()}
        record = replace(record, payload_digest=recorder.keep_payload(request.run, owner, payload))
    recorder.write(record)
