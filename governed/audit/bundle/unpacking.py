"""The evidence that a command is given: ledgers' folders, or one bundle, which is unpacked while it is read."""

from __future__ import annotations

import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from governed import limits
from governed.audit.bundle.contents import INDEX, MEMBER, VERSION, BundledLedger, BundleIndex
from governed.errors import GovernedError, InputError
from governed.formats.text import quoted, read_text
from governed.ledger.anchors import Anchors
from governed.ledger.checkpoints import LedgerStart, PathName
from governed.ledger.excerpts import LATER, LedgerCopy
from governed.ledger.findings import Finding, Verification
from governed.ledger.merkle import Frontier
from governed.ledger.period import ALL_TIME, Period, in_utc
from governed.ledger.segments import segments
from governed.ledger.several import Examination, distinct, verify_together
from governed.ledger.vouching.witness_list import WitnessList

OWN_KEYS = "The bundle's own keys and report prove nothing, and weren't used. Get each key from its holder."


@dataclass(frozen=True, slots=True)
class GivenEvidence:
    copies: Sequence[LedgerCopy]
    unpacked: Path | None = None  # these three are a bundle's
    file: str = ""
    claimed: Period = ALL_TIME

    @property
    def folders(self) -> list[Path]:
        return [each.folder for each in self.copies]

    def bundled(self, folder: str) -> list[Path]:
        files = self.unpacked.glob(f"{folder}/*") if self.unpacked else ()
        return sorted(each for each in files if MEMBER.fullmatch(f"{folder}/{each.name}"))

    def verify(
        self,
        anchors: Anchors,
        asked: Period = ALL_TIME,
        *,
        workers: int = 1,
        progress: Callable[[int], None] | None = None,
    ) -> Examination:
        """A bundle's own period stands in for each end that isn't asked for."""
        period = Period(asked.since or self.claimed.since, asked.until or self.claimed.until)
        found = verify_together(self.copies, self._with_lists(anchors), period, workers=workers, progress=progress)
        if self.unpacked:
            found.unproven.append(OWN_KEYS)
            for copy, ledger in zip(self.copies, found.ledgers, strict=True):
                _check_ends(copy, ledger, self.claimed)
        if not self.claimed.covers(period):
            message = f"the bundle is {self.claimed}, which leaves out some of the period {period}"
            found.missing.append(Finding("missing", message, self.file))
        return found

    def shown(self, text: str) -> str:
        """With the bundle's name in place of the folder where it is unpacked."""
        return text.replace(str(self.unpacked), self.file) if self.unpacked else text

    def shown_findings(self, findings: Iterable[Finding]) -> list[Finding]:
        return [replace(each, message=self.shown(each.message), file=self.shown(each.file)) for each in findings]

    def shown_ledger(self, ledger: Verification) -> Verification:
        findings, left_open = self.shown_findings(ledger.findings), self.shown_findings(ledger.open)
        unproven = [*map(self.shown, ledger.unproven)]
        return replace(ledger, folder=self.shown(ledger.folder), findings=findings, open=left_open, unproven=unproven)

    def _with_lists(self, anchors: Anchors) -> Anchors:
        """A list counts by its witness's signature, whoever passed it on."""
        lists = {str(file): WitnessList.load(file) for file in self.bundled("witnessed")}
        signed = {file: each for file, each in lists.items() if each.signer(anchors.witnesses)}
        return replace(anchors, lists={**signed, **anchors.lists})


@contextmanager
def opened_evidence(given: Iterable[PathName] | PathName) -> Iterator[GivenEvidence]:
    paths = distinct(given)
    bundles = [each for each in paths if _is_bundle(each)]
    if not bundles:
        yield GivenEvidence([LedgerCopy(each) for each in paths])
        return
    if len(paths) > 1:
        raise InputError(f"{bundles[0]} is a bundle, which is read alone", "Give each to a command of its own.")
    if bundles[0].is_dir():
        yield unpacked_evidence(bundles[0], str(bundles[0]))
        return
    with tempfile.TemporaryDirectory(prefix="governed-bundle-") as folder:
        try:
            _unpack(bundles[0], Path(folder))
            yield unpacked_evidence(Path(folder), str(bundles[0]))
        except GovernedError as error:
            message, advice = (text.replace(folder, str(bundles[0])) for text in (error.message, error.advice))
            raise type(error)(message, advice) from None


def unpacked_evidence(folder: Path, file: str) -> GivenEvidence:
    if not (folder / INDEX).exists():
        raise InputError(f"{file} isn't a bundle: it has no {INDEX}", "`governed ledger bundle` makes one.")
    try:
        data = msgspec.json.decode(read_text(folder / INDEX), type=dict)
        if isinstance(data.get("version"), int) and data["version"] > VERSION:
            raise InputError(f"a newer release wrote {file}", "Upgrade Governed.")
        index = msgspec.convert(data, BundleIndex)
        copies = [_copy_of(each, folder / "ledgers" / each.folder) for each in index.ledgers]
    except (msgspec.DecodeError, ValueError) as error:
        raise InputError(f"{file}: its {INDEX} is damaged: {error}") from None
    if sorted(each.folder for each in copies) != sorted(filter(Path.is_dir, folder.glob("ledgers/*"))):
        raise InputError(f"{file} doesn't hold the ledgers that its {INDEX} lists")
    return GivenEvidence(copies, folder, file, Period(index.since, index.until))


def _is_bundle(path: Path) -> bool:
    """As it was sent, or unzipped."""
    if path.is_dir():
        return (path / INDEX).is_file() and not segments(path)
    return path.is_file() and (path.suffix == ".zip" or zipfile.is_zipfile(path))


def _copy_of(ledger: BundledLedger, folder: Path) -> LedgerCopy:
    if (start := ledger.start) is None:
        return LedgerCopy(folder, is_excerpt=True)
    return LedgerCopy(folder, True, LedgerStart(start.origin, start.prev, Frontier(start.first, start.frontier)))


def _unpack(file: Path, folder: Path) -> None:
    """Only the names that a bundle has, as plain files. `zipfile` reads no more of a member than its stated size."""
    try:
        with zipfile.ZipFile(file) as archive:
            members = [each for each in archive.infolist() if not each.is_dir()]
            _check_members(file, members, shutil.disk_usage(folder).free)
            for member in members:
                (folder / member.filename).parent.mkdir(parents=True, exist_ok=True)
                with archive.open(member) as source, open(folder / member.filename, "xb") as target:
                    shutil.copyfileobj(source, target)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeDecodeError) as error:
        raise InputError(f"{file} is damaged, or isn't a zip file: {error}", "Copy it again, whole.") from None


def _check_members(file: Path, members: Sequence[zipfile.ZipInfo], room: int) -> None:
    size = sum(each.file_size for each in members)
    if len(members) > limits.BUNDLE_FILES:
        raise InputError(f"{file} {limits.over('BUNDLE_FILES')}")
    if size > limits.BUNDLE_BYTES:
        raise InputError(f"{file}, unpacked, {limits.over('BUNDLE_BYTES')}", "Ask for shorter periods.")
    if size > room:
        raise InputError(f"{file} unpacks to {size:,} bytes, and there is room for {room:,}", "Set TMPDIR.")
    names = set()
    for member in members:
        name, is_plain = member.filename, member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if not MEMBER.fullmatch(name) or name.lower() in names or not is_plain:
            raise InputError(f"{file} holds {quoted(name, 200)}, which is no part of a bundle", "Nothing was read.")
        names.add(name.lower())


def _check_ends(copy: LedgerCopy, ledger: Verification, period: Period) -> None:
    """The entries are a chain, so none is left out if one lies beyond each end of the period, or the ledger ends."""
    if ledger.findings:
        return
    if ledger.first and not (period.since and ledger.began < period.since):
        message = f"the entries before {in_utc(ledger.began)} are left out, and the period takes in earlier times"
        if copy.given_start:
            ledger.findings.append(Finding("period", message, ledger.folder))
        else:
            ledger.open.append(
                Finding("missing", f"{message}: they were pruned, so ask for the archive", ledger.folder)
            )
    if (copy.folder / LATER).exists() and not (period.until and ledger.ended >= period.until):
        message = f"the entries after {in_utc(ledger.ended)} are left out, and the period takes in later times"
        ledger.findings.append(Finding("period", message, ledger.folder))
