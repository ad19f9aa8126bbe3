"""Processes and scratch space, with small limits; and what a program is told that it would need."""

import os

import pytest

from governed.review import compare
from tests.kit import write
from tests.sandbox.kit import agent, files, outcome_of, sh


async def test_no_more_processes_run_at_once_than_the_limit():
    done = await sh("for i in 1 2 3 4 5 6 7 8 9; do sleep 5 & echo $i; done", sandbox={"processes": 4})
    assert done.stdout.split() == ["1", "2", "3"] and "raise sandbox.processes" in done.note


async def test_a_process_that_has_ended_no_longer_counts():
    done = await sh("for i in 1 2 3 4 5 6 7 8 9; do /bin/echo $i; done", sandbox={"processes": 2})
    assert len(done.stdout.split()) == 9


@pytest.mark.parametrize(
    "each",
    [
        "head -c 600000 /dev/zero > $TMPDIR/$i",
        "mkdir $HOME/$i; head -c 600000 /dev/zero > $HOME/$i/f; chmod 0 $HOME/$i",
        "head -c 600000 /dev/zero > /dev/shm/$i",
        'eval "exec $i>$TMPDIR/f"; head -c 600000 /dev/zero > $TMPDIR/f; rm $TMPDIR/f',
    ],
    ids=["files", "closed folders", "shared memory", "removed but open"],
)
async def test_a_command_is_stopped_once_its_scratch_space_is_over_the_limit(each):
    done = await sh(f"echo $HOME; for i in 3 4 5; do {each}; done; sleep 30", sandbox={"scratch_mib": 1})
    assert done.exit_status < 0 and "over sandbox.scratch_mib (1)" in done.note
    assert not os.path.exists(os.path.dirname(done.stdout.strip()))


async def test_no_one_file_grows_past_the_limit():
    done = await sh("head -c 9000000 /dev/zero > big; wc -c < big", files(["**"], ["**"]), sandbox={"scratch_mib": 1})
    assert done.stdout == f"{1 << 20}\n"


@pytest.mark.parametrize(
    ("old", "new", "widens"), [(None, 8, False), (8, 9, True), (8, None, True), (None, 9000, True), (9, 8, False)]
)
@pytest.mark.parametrize("key", ["processes", "scratch_mib"])
def test_a_higher_limit_widens(key, old, new, widens):
    manifests = [agent(sandbox={key: each} if each else {}).manifest() for each in (old, new)]
    assert any(change.effect == "widens" for change in compare(*manifests).changes) == widens


async def test_shared_memory_is_private_to_one_sandbox():
    name = f"/dev/shm/governed-test-{os.getpid()}"
    assert (await sh(f"echo own > {name}; cat {name}")).stdout == "own\n"
    assert not os.path.exists(name) and (await sh(f"cat {name}")).exit_status != 0


@pytest.mark.parametrize(
    ("script", "advice"),
    [
        ("cat other/a", 'add "other/a" to filesystem.read'),
        ("ls other", 'add "other/**" to filesystem.read'),
        ("echo > notes/b", 'add "notes/b" to filesystem.write'),
        ("rm notes/a", 'add "notes/a" to filesystem.write'),
        ("mkdir -p .venv/lib", 'add ".venv/**" to filesystem.write'),
        ("cat notes/.env", "The rule is filesystem.deny .env"),
    ],
)
async def test_a_refusal_by_the_kernel_names_what_to_grant(script, advice):
    write({"notes/a": "", "notes/.env": "", "other/a": ""})
    outcome = await outcome_of(["sh", "-c", script], files(["notes/**"], deny=[".env"]))
    assert advice in outcome.advice and advice in outcome.output["note"]


async def test_a_script_whose_interpreter_is_outside_the_system_folders_names_that(work, monkeypatch):
    write({"../venv/bin/launcher": f"#!{work.parent}/tool/bin/special -x", "../tool/bin/special": "#!/bin/sh"})
    for program in ("../venv/bin/launcher", "../tool/bin/special"):
        os.chmod(program, 0o755)
    monkeypatch.setenv("PATH", str(work.parent / "venv/bin"))
    system = {"system": [str(work.parent / "venv")]}
    outcome = await outcome_of(["launcher"], {"commands": ["launcher"]}, sandbox=system)
    assert f'add "{work.parent / "tool"}" to sandbox.system' in outcome.advice


async def test_a_program_outside_the_system_folders_names_its_folder(work, monkeypatch):
    write({"../tool/bin/special": "#!/bin/sh"})
    os.chmod("../tool/bin/special", 0o755)
    monkeypatch.setenv("PATH", str(work.parent / "tool/bin"))
    outcome = await outcome_of(["special"], {"commands": ["special"]})
    assert f'add "{work.parent / "tool"}" to sandbox.system' in outcome.advice
