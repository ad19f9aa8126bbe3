"""GitHub's Approve button and the one comment, against a loopback stand-in."""

import shutil
from pathlib import Path

import pytest

from governed import Agent, Runtime
from tests.kit import cli, entries, web_server
from tests.review.kit import commit, git, replace_in
from tests.review.repository import head, merge


@pytest.fixture(autouse=True)
def widened(github):
    raise_the_limit("100", "900")


def raise_the_limit(old, new):
    replace_in("policy.yaml", f"max: {old}", f"max: {new}")
    for file, profile in (("manifest.json", None), ("manifest.live.json", "live")):
        Path(file).write_text(Agent.load("agent.yaml", profile=profile).manifest().to_json())
    commit()


@pytest.mark.parametrize(
    ("reviews", "code"),
    [
        ([], 1),
        ([("gia-h", "APPROVED")], 0),
        ([("GIA-H", "APPROVED"), ("GIA-H", "COMMENTED"), ("GIA-H", "PENDING")], 0),
        ([("hal", "CHANGES_REQUESTED"), (None, "APPROVED"), ("x", "COMMENTED"), ("y", "COMMENTED"), ("hal",)], 0),
        ([("hal", "APPROVED"), ("x", "COMMENTED"), ("hal", "CHANGES_REQUESTED")], 1),
        ([("hal", "APPROVED"), ("hal", "DISMISSED")], 1),
        ([("hal", "COMMENTED")], 1),
        ([("stranger", "APPROVED")], 1),
        ([("hal", "APPROVED", "0" * 40)], 1),
    ],
)
def test_only_a_reviewers_standing_approval_of_the_head_commit_counts(github, reviews, code):
    for review in reviews:
        github.review(*review)
    assert github.check().exit_code == code


def test_a_push_after_the_approval_needs_another(github):
    github.review("hal")
    raise_the_limit("900", "4000")
    assert github.check().exit_code == 1


@pytest.mark.parametrize(("opener", "parents", "code"), [("Hal", 2, 1), ("eve", 1, 1), ("eve", 2, 0)])
def test_whoever_opened_it_or_wrote_a_commit_cannot_approve(github, opener, parents, code):
    github.opener = opener
    github.commits = [{"author": None, "parents": [{}]}] * 2 + [{"author": {"login": "hal"}, "parents": [{}] * parents}]
    github.review("hal")
    assert github.check().exit_code == code


async def test_the_ci_signs_a_review_that_a_runtime_takes_and_that_a_dismissal_overrules(github):
    github.review("hal")
    assert github.check().exit_code == 0
    shutil.copytree("../reviews", "reviews")
    assert all(f"github hal acme/app#7 {head()}" in note.read_text() for note in Path("reviews").glob("*.note"))
    async with Runtime(trust="trust.yaml") as runtime:
        await runtime.run(Agent.load("agent.yaml"), "Go")
    assert entries("manifest.reviewed")[0]["reviewers"] == ["hal"]
    assert cli("gate", "--base", "origin/main", "--check", "compare").exit_code == 0
    github.reviews[0]["state"] = "DISMISSED"
    assert github.check().exit_code == 1


def test_a_ci_key_that_the_trust_file_does_not_name_is_an_error(github):
    Path("ci.key").write_text(Path("sam.key").read_text())
    github.review("hal")
    done = github.check()
    assert done.exit_code == 2 and "isn't the trust file's `ci_key`" in done.stderr and "PRIVATE" not in done.output


def test_a_forks_job_takes_approvals_and_says_what_it_could_not_do(github):
    github.is_fork = True
    github.review("hal")
    done = github.check()
    assert done.exit_code == 0 and "No comment was written" in done.stderr and "No review was signed" in done.stderr
    assert "passed" in Path("../summary.md").read_text()


def test_there_is_one_comment_which_is_updated_in_place_and_is_never_someone_elses(github):
    planted = {"id": 0, "user": {"type": "User"}, "body": "<!-- governed gate -->"}
    github.comments = [dict(planted), {"id": 1, "user": None, "body": "Hi"}, {"id": 2, "user": {"type": "Bot"}}]
    github.check()
    first = github.comments[3]["body"]
    for part in ("failed", "can now call refund", "Worst case", "gia-h, hal: press **Approve**", "manifest approve"):
        assert part in first
    github.review("hal")
    github.check()
    assert (len(github.comments), github.comments[0]) == (4, planted) and "passed" in github.comments[3]["body"]


def test_a_job_for_an_older_commit_leaves_the_comment_alone(github):
    github.later_head = "1" * 40
    assert github.check().exit_code == 1 and github.comments == []


def test_a_report_that_is_too_long_for_a_comment_says_so_at_its_top(github):
    merge()
    replace_in("policy.yaml", '"notes/**"', ", ".join(f'"notes/{number:0>60}"' for number in range(1_500)))
    raise_the_limit("900", "901")
    assert github.check().exit_code == 1 and "cut short" in github.comments[0]["body"][:100]


def test_the_token_follows_no_link_to_another_address(github):
    for _ in range(3):
        github.review("hal")
    with web_server(lambda _: (200, {}, "[]")) as elsewhere:
        github.next_page_at = elsewhere.url
        assert (github.check().exit_code, elsewhere.requests) == (2, [])


def test_no_answer_from_github_is_no_approval(github):
    github.review("hal")
    done = github.job("gate", **{"needs.current.result": "success", "github.token": "expired"})
    assert done.exit_code == 2 and "GitHub answered 401" in done.stderr


def test_an_approval_is_not_taken_for_other_files_than_its_commits(github, monkeypatch):
    approved = head()
    github.review("hal")
    monkeypatch.setattr("tests.review.repository.head", lambda: approved)
    git("switch", "--quiet", "--detach", "origin/main")
    git("merge", "--quiet", "--no-ff", "--no-edit", approved)
    assert github.check().exit_code == 0
    raise_the_limit("900", "4000")
    assert github.check().exit_code == 2
