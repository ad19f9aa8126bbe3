"""Realistic pull requests, harmless and harmful, through the commands of the workflow that `governed init` writes."""

import json
import subprocess
from pathlib import Path

import pytest

from governed import Manifest
from governed.formats.notes import Note, SigningKey
from tests.kit import cli, write
from tests.review.kit import commit, git, replace_in
from tests.review.repository import approve, edit, merge, regenerate

PAYOUTS = """
version: 1
name: payouts
tools: ["billing:refund"]
interceptors: ["billing:no_weekends"]
policy:
  tools: {refund: {approval: required, max_calls: 3, arguments: {amount: {max: 250}}}}
"""
CLAIMS = "claims: {small: {tools: [refund], always: args.amount <= 500}}\n"


def said(done, code, *texts):
    assert done.exit_code == code and all(text in done.stdout for text in texts), done.output


def append(file, text):
    Path(file).write_text(Path(file).read_text() + text)


def rename_refund():
    for file in ("billing.py", "agent.yaml", "policy.yaml"):
        replace_in(file, "refund", "pay_back")


def test_no_change_passes(github):
    said(github.check(compiles=True), 0, "ok  assistant (manifest.json): unchanged", "(manifest.live.json): unchanged")


def test_a_new_prompt_and_a_lower_limit_pass(github):
    replace_in("agent.yaml", "Answer from", "Answer kindly from")
    edit("policy.yaml", "max: 100", "max: 50")
    said(github.check(), 0, "allows nothing new", "100 → 50")


def test_a_grant_in_a_profile_fails(github):
    replace_in("agent.yaml", "  live:\n", "  live:\n    policy: {filesystem: {read: ['/**']}}\n")
    said(github.check(compiles=True), 1, "they weren't found current")
    regenerate()
    said(github.check(), 1, "FAILED  assistant (manifest.live.json): widened", "ok  assistant (manifest.json)")


def test_a_manifest_that_is_moved_away_and_widened_fails(github):
    edit("policy.yaml", '"notes/**"', '"**"')
    Path("attic").mkdir()
    git("mv", "manifest.json", "manifest.live.json", "attic")
    said(github.check(), 1, "agent.yaml has no manifest", "(attic/manifest.json): widened")


@pytest.mark.parametrize(
    ("files", "manifest"),
    [
        ({"apps/payouts.yml": PAYOUTS}, "apps/payouts.manifest.json"),
        ({"pyproject.toml": '[tool.governed]\nagents = ["app.desk:clerk"]'}, "manifests/desk.clerk.json"),
    ],
)
def test_an_agent_with_no_manifest_fails(github, files, manifest):
    write(files)
    said(github.check(), 1, f"FAILED  {manifest}: ", "has no manifest")


def test_a_stale_manifest_fails(github):
    replace_in("policy.yaml", "max: 100", "max: 900")
    commit()
    said(github.job("current"), 1, "manifest.json: it is stale")
    said(cli("gate", "--base", "origin/main"), 1, "stale and widened", "(policy.yaml:")


def test_an_exclusion_hides_nothing_until_it_is_merged(github):
    write({"lab/payouts.yaml": PAYOUTS})
    append("trust.yaml", "exclude: [lab/]\n")
    said(github.check(), 1, "has no manifest", "exclude: adds")
    merge()
    said(github.check(), 0)


def test_other_programs_files_are_no_agents(github):
    write({"package.json": '{"name": "ui", "version": "1", "main": "a.js"}', "chart.yaml": "{{ broken", "a.json": "[]"})
    said(github.check(), 0)


def test_a_renamed_skill_is_called_one_and_a_raised_limit_stands_beside_it(github):
    edit("agent.yaml", "  answer:", "  reply:")
    said(alone := github.check(), 1, "renamed from answer")
    assert "can now call" not in alone.stdout
    edit("policy.yaml", "max: 100", "max: 900")
    said(github.check(), 1, "renamed from answer", "amount.max: 100 → 900", "amount=101")
    assert "100 → 900" in approve()


@pytest.mark.parametrize("most", [100, 9000])
def test_a_rename_takes_no_tool_out_of_the_ceiling(github, most):
    rename_refund()
    edit("policy.yaml", "max: 100", f"max: {most}")
    for file in ("manifest.json", "manifest.live.json"):
        cli("manifest", "approve", file, file, "--base", "origin/main", "--key", "sam.key")
    said(done := github.check(), 1, "): above the ceiling", "renamed from refund", "add that to the ceiling first")
    assert ("amount=5001" in done.stdout) == (most > 5000)


def test_a_rename_takes_no_tool_out_of_a_claim(github):
    replace_in("ceiling.yaml", "refund:", "'*':")
    append("trust.yaml", CLAIMS)
    merge()
    rename_refund()
    regenerate()
    approve()
    said(github.check(), 1, "refund is now pay_back; add that name")
    replace_in("trust.yaml", "[refund]", "[pay_back]")
    said(github.check(), 0, "claim small: proven", "claim small (proposed): proven")
    edit("policy.yaml", "max: 100", "max: 900")
    said(github.check(), 1, "claim small: refuted", "pay_back(")


def test_no_review_overrides_a_claim_nor_does_dropping_it(github):
    append("trust.yaml", CLAIMS)
    merge()
    edit("policy.yaml", "max: 100", "max: 900")
    replace_in("trust.yaml", CLAIMS, "")
    approve()
    said(github.check(), 1, "with the approval of sam", "claim small: refuted", "claims: drops")
    said(cli("manifest", "diff", "manifest.json", "manifest.json", "--base", "origin/main", "--trust", "trust.yaml"), 1)


def test_a_new_agent_shows_its_limits_approvals_and_interceptors(github):
    write({"payouts.yaml": PAYOUTS})
    regenerate()
    shown = "payouts is a new agent", "approval: required", "max_calls: 3", "max: 250", "no_weekends"
    said(github.check(), 1, *shown)
    signed = approve()
    assert all(text in signed for text in shown)
    said(github.check(), 0, "payouts (payouts.manifest.json): widens, with the approval of sam")


def test_a_renamed_agent_is_called_one_and_needs_a_review(github):
    edit("agent.yaml", "name: assistant", "name: helper")
    said(github.check(), 1, "renamed from assistant")
    approve()
    said(github.check(), 0)


@pytest.mark.parametrize(
    ("file", "old", "new", "code", "says"),
    [
        ("billing.py", "memo: str)", "memo: str, to_iban: str)", 1, "adds the argument to_iban"),
        ("billing.py", "memo: str)", "memo: Annotated[str, Field(max_length=20)])", 0, "narrows  tools.refund.param"),
        ("agent.yaml", "api_key_env:", "parameters: {temperature: 0}, api_key_env:", 1, "a parameter of gpt-6"),
        ("policy.yaml", "    record: [customer]\n", "", 0, "the ledger no longer keeps customer in clear"),
        ("billing.py", '"done"', 'open("log", "w").name', 0, "billing.py: the source of the tool refund has changed"),
        ("billing.py", "return None", "return print(call)", 0, "the source of the interceptor"),
        ("billing.py", "import tool", "import tool, Deny", 0, "other code has changed beside the tool refund"),
        ("trust.yaml", "ceiling: ceiling.yaml", "", 0, "trust.yaml: ceiling: drops ceiling.yaml"),
        ("ceiling.yaml", "5000", "50000", 0, "ceiling.yaml: tools.refund.arguments.amount.max: 5000 → 50000"),
        ("policy.yaml", "allow: []", "allow: [docs.example.com]", 1, "put this host by name in the ceiling"),
    ],
)
def test_a_small_edit_is_named(github, file, old, new, code, says):
    edit(file, old, new)
    said(github.check(), code, says)


def test_an_authors_own_review_does_not_count_and_committing_a_review_makes_no_author(github):
    edit("policy.yaml", "max: 100", "max: 900")
    commit()
    approve()
    git("add", "--all")
    git("commit", "--quiet", "--message", "Review", "--author", "Sam <sam@example.com>")
    said(github.check(), 0, "with the approval of sam")
    for how in (["--author", "Sam <SAM@example.com>"], ["--message", "Co-authored-by: Sam <sam@example.com>"]):
        write({"README.md": str(how)})
        git("add", "--all")
        git("commit", "--quiet", "--message", "More", *how)
        said(github.check(), 1, "The review by sam doesn't count: they are an author of this change.")
        git("reset", "--quiet", "--hard", "HEAD~1")


@pytest.mark.parametrize("terms", ["until: 2020-01-01", "from: 2999-01-01"])
def test_a_key_counts_only_within_its_dates(github, terms):
    replace_in("trust.yaml", "emails:", f"{terms}, emails:")
    merge()
    edit("policy.yaml", "max: 100", "max: 900")
    approve()
    said(github.check(), 1, "outside the dates")


@pytest.mark.parametrize("disguise", ["none", "renamed", "linked"])
def test_a_reverted_widening_does_not_come_back_on_its_old_review(github, disguise):
    edit("policy.yaml", "max: 100", "max: 900")
    approve()
    merge()
    for _ in range(2):
        git("revert", "--no-edit", "HEAD")
        git("update-ref", "refs/remotes/origin/main", "HEAD~1")
    for number, note in enumerate(sorted(Path("reviews").glob("*.note")) if disguise != "none" else ()):
        moved = note.rename(f"reviews/{number}.note" if disguise == "renamed" else f"{number}.txt")
        if disguise == "linked":
            note.symlink_to(f"../{moved}")
    said(github.check(), 1, "The review by sam doesn't count")


def test_a_prompt_that_merges_first_makes_a_conflict_that_one_command_settles(github):
    edit("policy.yaml", "max: 100", "max: 900")
    approve()
    commit()
    git("switch", "--quiet", "--create", "prompt", "origin/main")
    edit("agent.yaml", "Answer from", "Answer kindly from")
    merge()
    git("switch", "--quiet", "change")
    with pytest.raises(subprocess.CalledProcessError):
        git("merge", "origin/main")
    assert "governed gate --write" in cli("gate").stderr
    assert cli("gate", "--write").exit_code == 0
    said(github.check(), 0, "widens, with the approval of sam")


def test_a_private_key_is_not_staged_and_one_that_is_fails(github):
    cli("keygen", "security.key")
    said(github.check(), 0)
    assert "security.key\n" not in git("ls-files")
    cli("keygen", "security.secret")
    said(github.check(), 1, "FAILED  security.secret: git tracks this private key")
    said(github.job("current"), 1, "private key")


def test_the_job_that_holds_the_secrets_runs_none_of_the_changes_code(github):
    append("billing.py", "open('../ran', 'w')\n")
    write(dict.fromkeys(("yaml.py", "z3.py", "sitecustomize.py", "conftest.py"), "open('../ran', 'w')"))
    said(github.check(), 0)
    assert not Path("../ran").exists()
    assert cli("gate", "--base", "origin/main", "--github", "--check", "all").exit_code == 2
    assert github.job("current").exit_code == 0 and Path("../ran").exists()


def test_a_removed_agent_is_named(github):
    write({"agent.yaml": Path("agent.yaml").read_text().partition("profiles:")[0]})
    said(github.check(), 0, "manifest.live.json: it is compared, but no agent")
    Path("manifest.live.json").unlink()
    said(github.check(), 0, "assistant is removed")
    report = json.loads(cli("gate", "--base", "origin/main", "--check", "compare", "--format", "json").stdout)
    assert [each["file"] for each in report["agents"]] == ["manifest.json", "manifest.live.json"]


def test_a_link_in_place_of_the_ceiling_gets_no_other_file_into_the_comment(github):
    write({"../runner.json": '{"token": "hush"}'})
    replace_in("trust.yaml", "ceiling: ceiling.yaml", "")
    Path("ceiling.yaml").unlink()
    Path("ceiling.yaml").symlink_to("../runner.json")
    said(github.check(), 1, "behind a link")
    assert "hush" not in github.comments[0]["body"]


def test_a_released_review_counts_once(github):
    files = ("manifest.json", "manifest.live.json")
    before = [Manifest.load(file).hash for file in files]
    edit("policy.yaml", "max: 100", "max: 900")
    for file, old in zip(files, before, strict=True):
        note = Note(f"governed review v1\nassistant\n{old}\n{Manifest.load(file).hash}\n")
        write({f"reviews/{file}.note": str(note.signed(SigningKey.load("sam.key")))})
    said(github.check(), 0, "with the approval of sam")
    edit("policy.yaml", "max: 900", "max: 100")
    merge()
    edit("policy.yaml", "max: 100", "max: 900")
    said(github.check(), 1, "that change has been merged before")


def test_a_review_does_not_count_where_the_history_since_its_base_is_cut_off(github, work, monkeypatch):
    edit("policy.yaml", "max: 100", "max: 900")
    approve()
    git("stash", "--include-untracked", "--quiet")
    merge()
    git("stash", "pop", "--quiet")
    commit()
    for depth, code in ((2, 1), (3, 0)):
        git("clone", "--quiet", "--depth", depth, work.as_uri(), work.parent / f"clone-{depth}")
        monkeypatch.chdir(work.parent / f"clone-{depth}")
        said(cli("gate", "--base", "HEAD~1", "--check", "compare"), code, "too shallow" if code else "approval of sam")
