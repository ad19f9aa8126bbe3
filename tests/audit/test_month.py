"""The tables, the sample and the bundle, held to what truly happened in a simulated month."""

import csv
import json
import shutil
import subprocess
import sys
import zipfile
from collections import Counter
from hashlib import sha256
from pathlib import Path

import pytest

from governed import limits
from governed.audit import audit
from governed.audit.populations import spool
from tests.audit.month import ANCHORS, HOSTS, KEY_FILES, KEYS, NEW_CODE, NEW_MANIFEST, WEEK, clock, shared_month
from tests.kit import cli, entries
from tests.ledger.kit import fill, lines_of, put_lines
from tests.ledger.vouchers import WITNESS_KEY, witness


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    return shared_month(tmp_path_factory)


@pytest.fixture(autouse=True)
def month(simulated, work):
    shutil.copytree(simulated.folder, work, dirs_exist_ok=True)
    return simulated


def table(name, *given):
    done = cli("ledger", "export", *(given or HOSTS), "--table", name)
    assert done.exit_code == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def order_in(row):
    return row["arguments"].partition("order=")[2]


def origin(host):
    return entries(folder=host)[0]["origin"]


@pytest.mark.parametrize("held_rows", [3, spool.HELD_ROWS])
def test_each_call_and_each_approval_is_one_row(month, monkeypatch, held_rows):
    monkeypatch.setattr(spool, "HELD_ROWS", held_rows)
    calls, approvals = table("calls"), table("approvals")
    assert Counter(
        (
            int(row["time"][8:10]),
            row["run"],
            row["principal"],
            row["tool"],
            row["verdict"],
            row["outcome"],
            order_in(row),
        )
        for row in calls
    ) == Counter((it.day, it.run, it.principal, it.tool, it.verdict, it.outcome, it.order) for it in month.calls)
    assert Counter(
        (order_in(row), row["requester"], row["answer"], "".join(row["approvers"]) + row["rejected_by"])
        for row in approvals
    ) == Counter((it.order, it.principal, it.answer, it.by) for it in month.asked)
    assert {(row["answer"], row["end"], row["answered"][11:16], row["ended"][11:16]) for row in approvals} == {
        ("approved", "ran", "20:45", "05:00"),
        ("rejected", "rejected", "20:45", "20:45"),
        ("unanswered", "expired", "", "04:00"),
    }
    origins = [origin(host) for host in HOSTS]
    assert all(row["ledger"] == origins[int(row["time"][8:10]) % 3] for row in (*calls, *approvals))
    assert {row["id"]: row["approval"] for row in calls if row["approval"]} == {
        it["call"]: it["id"] for it in approvals
    }


def test_250_calls_were_asked_and_11_never_answered():
    done = cli("ledger", "audit", *HOSTS, *ANCHORS)
    assert done.exit_code == 0, done.stdout
    assert "300 calls: 25 allow, 250 ask, 25 deny" in done.stdout
    assert "250 approvals: 214 approved, 25 rejected, 11 unanswered" in done.stdout


def test_a_change_of_code_under_one_manifest_is_said_with_its_date(month):
    old, new = table("manifests")
    assert [old["id"], new["id"]] == month.manifests and (old["runs"], new["runs"], new["calls"]) == (19, 6, 72)
    assert old["last_used"][:13] == f"2026-03-{NEW_MANIFEST}T05" and new["time"][:13] == f"2026-03-{NEW_MANIFEST}T20"
    assert [each["first"][:10] for each in old["code"]] == ["2026-03-01", f"2026-03-{NEW_CODE:02}"]
    (note,) = audit(HOSTS).notes
    assert "the code of support changed" in note and f"2026-03-{NEW_CODE:02} 20:00" in note


def test_periods_share_out_the_rows_and_the_audit_counts_the_same(month):
    ends = [["--until", "2026-03-09"], WEEK, ["--since", "2026-03-16"]]
    for name in ("calls", "approvals"):
        assert [row for period in ends for row in table(name, *HOSTS, *period)] == table(name)
    week = audit(HOSTS, since="2026-03-09", until="2026-03-16")
    assert (week.ok, week.runs, week.totals.calls, week.totals.by_answer["unanswered"]) == (True, 7, 84, 3)


def test_a_table_opens_in_a_spreadsheet():
    assert cli("ledger", "export", *HOSTS, "--table", "approvals", "-o", "approvals.csv").exit_code == 0
    with open("approvals.csv", encoding="utf-8-sig", newline="") as stream:
        rows = [*csv.DictReader(stream)]
    assert len(rows) == 250 and "zoë" in {row["requester"] for row in rows}
    assert rows[2]["answers"].startswith("approve by max (principal, role manager) at 2026-03-01T20:45")


@pytest.mark.parametrize("anchor", [["--key", "c.key.pub"], ["--checkpoint", "c/checkpoint"], ANCHORS[-4:]])
def test_a_withheld_host_is_named_and_the_others_stand(anchor):
    done = cli("ledger", "verify", "a", "b", *KEYS[:6], *anchor, "--json")
    found = json.loads(done.stdout)
    assert done.exit_code == 3 and [each["status"] for each in found["ledgers"]] == ["ok", "ok"]
    (missing,) = found["missing"]
    assert ("the key c+" if anchor[0] == "--key" else origin("c")) in missing["message"]


def test_a_sample_can_be_drawn_again_by_hand_and_its_proofs_hold():
    done = cli("ledger", "sample", "week.zip", "--table", "approvals", "--size", 5, "--seed", "Q1", "-o", "s.json")
    sample, population = json.loads(Path("s.json").read_text()), table("approvals", *HOSTS, *WEEK)
    population.sort(key=lambda row: sha256(f"Q1 {row['id']}".encode()).hexdigest())
    assert done.exit_code == 0 and sample["population"] == 70
    assert [each["row"] for each in sample["rows"]] == population[:5]
    for each in sample["rows"]:
        proven = {json.loads(proof["entry"])["type"] for proof in each["proofs"]}
        assert {"run.started", "tool.decided", "approval.asked", "approval.moved", "tool.finished"} <= proven
    assert cli("ledger", "check-proof", "s.json", *KEYS).exit_code == 0
    for name in ("calls", "approvals", "manifests"):
        cli("ledger", "sample", "week.zip", "--table", name, "--size", 99, "--seed", "Q1", "-o", "all.json")
        assert cli("ledger", "check-proof", "all.json", *KEYS).exit_code == 0
    Path("s.json").write_text(Path("s.json").read_text().replace('\\"approve\\"', '\\"reject\\"', 1))
    assert cli("ledger", "check-proof", "s.json", *KEYS).exit_code == 1


def members(file="week.zip"):
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def repack(files):
    with zipfile.ZipFile("week.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)


def standalone(file="week.zip"):
    Path("inside.py").write_bytes(members(file)["verify_ledger.py"])
    return subprocess.run([sys.executable, "-I", "inside.py", file, *ANCHORS[1:]], capture_output=True, text=True)


def test_a_bundle_holds_its_period_whole_and_little_else():
    files = members()
    held = [json.loads(line) for name in files if name.endswith(".jsonl") for line in files[name].splitlines()]
    assert {"2026-03-08", "2026-03-16"} <= {each["time"][:10] for each in held} and len(held) < 0.5 * sum(
        len(entries(folder=host)) for host in HOSTS
    )
    assert not [name for name in files if "payloads" in name] and b"PRIVATE" not in b"".join(files.values())
    done = cli("ledger", "audit", "week.zip", *ANCHORS)
    assert done.exit_code == 0, done.stdout
    assert "own keys and report prove nothing" in done.stdout and "ok  week.zip/ledgers/1-" in done.stdout
    for name in ("calls", "approvals", "manifests"):
        assert table(name, "week.zip") == table(name, *HOSTS, *WEEK)
    assert "o-9-3" in cli("ledger", "show", "week.zip", "--tool", "refund").stdout
    assert cli("ledger", "report", "week.zip", *ANCHORS).exit_code == standalone().returncode == 0
    assert cli("ledger", "verify", "week.zip", "--since", "2026-03-01").exit_code == 3


def without_an_entry(files):
    name = next(name for name in files if name.endswith(".jsonl"))
    lines = files[name].splitlines(keepends=True)
    return files | {name: b"".join(lines[:9] + lines[10:])}


def without_a_host(files):
    index = json.loads(files["bundle.json"])
    gone = index["ledgers"].pop()["folder"]
    return {name: files[name] for name in files if gone not in name} | {"bundle.json": json.dumps(index)}


def of_a_shorter_period(files, *period):
    assert cli("ledger", "bundle", *HOSTS, *period, "-o", "short.zip").exit_code == 0
    short, claimed = members("short.zip"), json.loads(files["bundle.json"])
    return short | {"bundle.json": json.dumps(claimed | {"ledgers": json.loads(short["bundle.json"])["ledgers"]})}


def without_the_last_day(files):
    return of_a_shorter_period(files, *WEEK[:3], "2026-03-15")


def without_the_first_day(files):
    return of_a_shorter_period(files, "--since", "2026-03-10T12:00", *WEEK[2:])


def as_if_the_ledgers_ended_there(files):
    """With a checkpoint that the operator and the witness truly signed, from the day before the period's end."""
    files = without_the_last_day(files)
    for segment in [name for name in files if name.endswith(".jsonl")]:
        folder, lines = segment.rpartition("/")[0], files[segment].splitlines(keepends=True)
        first = int(Path(segment).stem)
        vouchers = {int(Path(name).stem): name for name in files if name.startswith(f"{folder}/vouchers/")}
        size = max(each for each in vouchers if each <= first + len(lines))
        files |= {segment: b"".join(lines[: size - first]), f"{folder}/checkpoint": files[vouchers[size]]}
        later = [name for name in files if name.startswith(folder) and Path(name).stem.isdigit()]
        for name in [f"{folder}/later", *(name for name in later if int(Path(name).stem) > size)]:
            del files[name]
    return files


def with_a_made_up_end():
    """The operator rolls each ledger back a day, and signs one more entry that claims to be from after the period."""
    for host, key in zip(HOSTS, ("a.key", "b2.key", "c.key"), strict=True):
        kept = [line for line in lines_of(host) if json.loads(line)["time"] < "2026-03-15"]
        put_lines(kept, host)
        for later in (
            each for each in Path(host).glob("*/**/0*") if each.stem.isdigit() and int(each.stem) > len(kept)
        ):
            later.unlink()
        Path(host, "checkpoint").unlink()
        with clock() as set_time:
            set_time("2026-03-16T00:01")
            fill(1, host, key=key)
    cli("ledger", "bundle", *HOSTS, *WEEK, "-o", "short.zip")
    return members("short.zip")


def test_a_made_up_end_has_no_voucher_and_the_witness_saw_more():
    repack(with_a_made_up_end())
    with_list, without = (cli("ledger", "verify", "week.zip", *anchors) for anchors in (ANCHORS, ANCHORS[:-2]))
    assert (with_list.exit_code, with_list.stdout.count("it was rolled back")) == (1, 3)
    assert (without.exit_code, without.stdout.count("nobody but the operator")) == (
        3,
        3,
    ) and standalone().returncode == 3


def test_a_ledger_that_went_on_after_its_period_was_bundled_is_no_rollback():
    with clock() as set_time, witness(*KEY_FILES) as server:
        set_time("2026-04-02T09:00")
        fill(3, "a", key="a.key", witnesses=[server.url])
        cli("witness", "list", server.url, "-o", "seen")
    assert cli("ledger", "verify", "week.zip", *ANCHORS).exit_code == standalone().returncode == 0


@pytest.mark.parametrize(
    ("omission", "code", "words"),
    [
        (without_an_entry, 1, "entries were removed"),
        (without_a_host, 3, "isn't here; the witness saw it"),
        (without_the_last_day, 1, "the entries after 2026-03-15"),
        (without_the_first_day, 1, "the entries before 2026-03-"),
        (as_if_the_ledgers_ended_there, 1, "it was rolled back"),
    ],
)
def test_what_is_left_out_of_a_bundle_is_found(omission, code, words):
    repack(omission(members()))
    done = cli("ledger", "verify", "week.zip", *ANCHORS)
    assert (done.exit_code, words in done.stdout) == (code, True), done.output
    apart = standalone()
    assert apart.returncode == code and "Traceback" not in apart.stderr


@pytest.mark.parametrize(
    "name",
    ["../escaped", "/absolute", "ledgers/../../escaped", "ledgers\\..\\escaped", "C:/x", "REPORT.html", "run.sh"],
)
def test_a_bundle_with_a_name_that_is_not_its_own_is_refused(name):
    repack(members() | {name: b"x"})
    done = cli("ledger", "verify", "week.zip")
    assert done.exit_code == 2 and "no part of a bundle" in done.stderr


@pytest.mark.parametrize("limit", ["BUNDLE_BYTES", "BUNDLE_FILES"])
def test_a_bundle_past_a_limit_is_refused_by_its_name(limit, monkeypatch):
    monkeypatch.setattr(limits, limit, 10)
    done = cli("ledger", "audit", "week.zip")
    assert done.exit_code == 2 and limit in done.stderr


def test_half_a_bundle_is_refused():
    Path("week.zip").write_bytes(Path("week.zip").read_bytes()[:50_000])
    done = cli("ledger", "verify", "week.zip")
    assert done.exit_code == 2 and "week.zip is damaged" in done.stderr


def test_a_pruned_ledger_is_bundled_and_vouched_for_with_its_archive():
    assert "Moved" in cli("ledger", "prune", "a", "--before", "2026-03-20", "--archive", "old", "--key", "a.key").stdout
    whole = cli("ledger", "audit", "old", *HOSTS, *ANCHORS, *WEEK)
    assert whole.exit_code == 0 and "their archive" not in whole.stdout
    assert "Verify their archive too" in cli("ledger", "verify", "a").stdout
    assert cli("ledger", "bundle", *HOSTS, "old", *WEEK, *ANCHORS, "-o", "both.zip").exit_code == 0
    assert table("calls", "both.zip") == table("calls", "week.zip") and standalone("both.zip").returncode == 0
    assert "ask for the archive" in cli("ledger", "bundle", *HOSTS, *WEEK, "-o", "less.zip").stdout


def test_a_list_that_no_trusted_witness_signed_is_refused():
    Path("seen").write_text(
        "".join(Path("seen").read_text("utf-8").splitlines(True)[i] for i in (0, 1, 2, -2, -1)), "utf-8"
    )
    done = cli("ledger", "verify", "a", "--witness-key", WITNESS_KEY, "--witnessed", "seen")
    assert done.exit_code == 2 and "doesn't match" in done.stderr
