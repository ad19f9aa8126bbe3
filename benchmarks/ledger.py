"""A large ledger: verifying it, opening it to append, and using its report. Linux only, as it reads /proc.

Usage: python benchmarks/ledger.py [ENTRIES]

The default of 5 million entries takes 2.5 GB in the temporary folder, and the tables and the report get a fifth of
them. The report needs `playwright` and `chromium`, and is left out without them.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, suppress
from importlib.util import find_spec
from pathlib import Path

import orjson

from governed import Agent, Approval, Ledger, Principal, Runtime, ScriptedModel, ToolCall
from governed.formats.notes import SigningKey
from governed.ledger.ledger import recorder_of
from governed.ledger.records import PayloadErased, record_of

GOVERNED = [sys.executable, "-m", "governed_cli", "ledger"]


def grow(folder, size):
    """One real run of ten calls, of which one is denied and one approved, and then copies of it under new ids."""
    calls = [ToolCall("read_file", {"path": name}) for name in ["notes/a.md"] * 8 + [".env"]]
    calls.append(ToolCall("list_directory", {"path": "notes"}))
    policy = {"filesystem": {"read": ["notes/**"]}, "tools": {"list_directory": {"approval": "required"}}}
    agent = Agent(
        "reader", model=ScriptedModel([*calls, "Done."]), tools=["read_file", "list_directory"], policy=policy
    )
    with Runtime(ledger=Ledger(folder, key="key"), approver=lambda _: Approval(True, "manager")) as runtime:
        first = runtime.run_sync(agent, "Read", principal=Principal("u-0")).run_id
    own = ("seq", "prev", "time", "mac", "hash")
    run = [{name: entry[name] for name in entry if name not in own} for entry in Ledger(folder).entries()][1:]
    template = orjson.dumps(run)
    asked = next(entry for entry in run if entry["type"] == "approval.asked")
    with Ledger(folder, key="key", sync="os") as ledger:
        for number in range(1, -(-size // len(run))):
            copy = template.replace(first.encode(), os.urandom(8).hex().encode()).replace(b"u-0", b"u-%d" % number)
            for name in (asked["approval"], asked["arguments_digest"]):
                copy = copy.replace(name.encode(), os.urandom(len(name) // 2).hex().encode())
            for entry in orjson.loads(copy):
                recorder_of(ledger).write(record_of(entry))


def megabytes(group):
    """Of all processes in a group, with shared pages counted once."""
    total = 0
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):  # it has ended
            if os.getpgid(int(process.name)) == group:
                total += int((process / "smaps_rollup").read_text().split("Pss:")[1].split()[0])
    return total / 1024


def measure(*command):
    """Seconds, the peak of memory, and how many cores were busy."""
    start, peak, before = time.perf_counter(), 0, os.times()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, process_group=0) as process:
        while process.poll() is None:
            peak = max(peak, megabytes(process.pid))
            time.sleep(0.1)
    assert process.returncode == 0
    seconds, after = time.perf_counter() - start, os.times()
    return seconds, peak, (sum(after[2:4]) - sum(before[2:4])) / seconds


def timed(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def time_verifying(size):
    seconds, peak, cores = measure(*GOVERNED, "verify", "large", "--key", "key.pub")
    print(f"verify: {seconds:.1f} s, {size / seconds:,.0f} entries/s, {peak:.0f} MB, {cores:.1f} cores")


def time_opening():
    def append_one(folder):
        with Ledger(folder, key="key") as ledger:
            recorder_of(ledger).write(PayloadErased(runs=[], principal=None))

    rounds = [(timed(append_one, "small"), timed(append_one, "large")) for _ in range(30)]
    small, large = (1000 * min(each) for each in zip(*rounds, strict=True))
    print(f"open, append, sign and close: {small:.1f} ms when small, {large:.1f} ms when large")


def time_report(size):
    from playwright.sync_api import sync_playwright

    seconds, peak, _ = measure(*GOVERNED, "report", "reported", "--key", "key.pub")
    file = Path("report.html").resolve()
    print(f"report of {size:,} entries: {seconds:.0f} s, {peak:.0f} MB; the file has {file.stat().st_size >> 20} MB")
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-quic"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline).new_page()

        def until(selector, action, *arguments):
            return timed(lambda: (action(*arguments), page.wait_for_selector(selector)))

        ready = "#found[aria-busy=false]"
        print(f"  load: {until(ready, page.goto, file.as_uri()):.1f} s")
        print(f"  sorting all calls: {until(ready, page.click, '#found th:nth-child(2) button'):.1f} s")
        print(f"  one person's calls: {until(ready, page.fill, '[name=person]', 'u-0'):.1f} s")
        print(f"  that run's timeline: {until('#timeline td', page.click, '#found button.run'):.1f} s")


def time_tables(size):
    for command in ("export --table calls -o calls.jsonl", "bundle --since 2001-01-01 -o all.zip"):
        seconds, peak, cores = measure(*GOVERNED, *command.split(), "reported")
        print(f"{command}, {size:,} entries: {seconds:.0f} s at {cores:.1f} cores, {peak:.0f} MB")


def main(size):
    SigningKey.generate("benchmark").save("key")
    Path("notes").mkdir()
    Path("notes/a.md").write_text("A note.")
    grow("small", 100)
    grow("large", size)
    print(f"{size:,} entries in {len([*Path('large').glob('*.jsonl')])} segments")
    time_verifying(size)
    time_opening()
    grow("reported", size // 5)
    time_tables(size // 5)
    if find_spec("playwright") and shutil.which("chromium"):
        time_report(size // 5)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        main(int(sys.argv[1]) if sys.argv[1:] else 5_000_000)
