"""The gate in a real git repository: `main` is the base, and the files on disk are the pull request."""

import json
import shutil
from pathlib import Path

import pytest

from governed import Manifest
from governed.manifest.permissions import permissions_digest
from tests.kit import cli, write
from tests.review.kit import commit, git, replace_in

MANIFEST = "manifests/support.json"
FILES = {
    "agent.yaml": """
        version: 1
        name: support
        instructions: Be brief.
        model: {provider: openai, name: small, base_url: "https://models.example.com/v1"}
        policy: policy.yaml
        skills:
          answer: {tools: [read_file, "gate_billing:refund"]}
        """,
    "policy.yaml": """
        version: 1
        filesystem:
          read:
            - notes/**
        tools:
          "refund*": {arguments: {amount: {max: 100}}}
        """,
    "gate_billing.py": '''
        from governed import tool

        @tool
        def refund(amount: int) -> str:
            """Refund."""

        @tool
        def pay_back(amount: int) -> str:
            """Refund."""
        ''',
    "ceiling.yaml": """
        version: 1
        filesystem: {read: [notes/**, customers/**, orders/**]}
        tools: {absent: {deny: true}}
        models: ["https://models.example.com/v1"]
        """,
    ".gitignore": "*.key\n__pycache__\n",
}


def generate():
    assert cli("manifest", "generate", "agent.yaml", "-o", MANIFEST).exit_code == 0


def grant(pattern):
    replace_in("policy.yaml", "- notes/**", f"- notes/**\n    - {pattern}")
    generate()


def trust(*names, threshold=1):
    reviewers = {name: Path(f"{name}.key.pub").read_text().strip() for name in names}
    data = {"version": 1, "reviewers": reviewers, "threshold": threshold, "ceiling": "ceiling.yaml"}
    write({"trust.yaml": json.dumps(data)})


def approve(name="security"):
    done = cli("manifest", "approve", MANIFEST, MANIFEST, "--base", "main", "--key", f"{name}.key")
    assert "Signed as" in done.stdout, done.output


def verify(*more, base="main"):
    return cli(
        "manifest", "verify", "agent.yaml", "--manifest", MANIFEST, "--base", base, "--trust", "trust.yaml", *more
    )


def diff(*more):
    return cli("manifest", "diff", "manifests", "manifests", "--base", "main", "--trust", "trust.yaml", *more)


def ruling():
    """What both commands say, once the change is committed: the exit code and the status."""
    commit()
    verified, compared = ((done.exit_code, done.stdout.partition("\n")[0]) for done in (verify(), diff()))
    assert verified == compared
    return verified[0], verified[1].partition("): ")[2]


def merge():
    commit()
    git("branch", "--force", "main")


@pytest.fixture(autouse=True)
def repository(work):
    write(FILES)
    for name in ("security", "audit", "author"):
        cli("keygen", f"{name}.key")
    trust("security", "audit")
    generate()
    git("init", "--quiet", "--initial-branch", "change")
    merge()


def test_no_change_passes():
    assert ruling() == (0, "unchanged")


def test_harmless_edits_pass_with_no_review():
    replace_in("agent.yaml", "Be brief.", "Be kind.")
    replace_in("policy.yaml", "max: 100", "max: 50")
    grant("notes/2026/**")
    assert ruling() == (0, "allows nothing new")


def test_stale_is_told_from_widened():
    replace_in("agent.yaml", "Be brief.", "Be kind.")
    done = verify()
    assert done.exit_code == 1 and "): stale\n" in done.stdout
    replace_in("policy.yaml", "max: 100", "max: 500")
    assert "): stale and widened\n" in verify().stdout


def test_a_regenerated_manifest_fails():
    grant("customers/**")
    assert ruling() == (1, "widened")
    assert 'read_file(path="customers/a")' in diff().stdout


def test_a_reviewed_widening_passes():
    grant("customers/**")
    approve()
    assert ruling() == (0, "widens, with the approval of security")


def test_a_self_added_reviewer_fails():
    grant("customers/**")
    trust("security", "author")
    approve("author")
    assert ruling() == (1, "widened")
    assert "don't count: author" in verify().stdout


def test_a_trust_file_that_the_base_lacks_trusts_nobody():
    git("rm", "--quiet", "trust.yaml")
    merge()
    grant("customers/**")
    trust("author")
    approve("author")
    assert ruling() == (1, "widened")


def test_a_key_that_only_has_a_reviewers_name_fails():
    cli("keygen", "forged.key", "--name", "security")
    grant("customers/**")
    approve("forged")
    assert ruling() == (1, "widened")


def test_a_renamed_agent_fails_until_it_is_reviewed_as_a_new_one():
    replace_in("agent.yaml", "name: support", "name: helper")
    generate()
    assert ruling() == (1, "widened")
    assert cli("manifest", "approve", "none", MANIFEST, "--key", "security.key").exit_code == 0
    assert ruling()[0] == 0


def test_a_renamed_tool_that_escapes_a_rule_fails():
    replace_in("agent.yaml", "gate_billing:refund", "gate_billing:pay_back")
    generate()
    assert ruling() == (1, "widened")
    assert "can now call pay_back(" in diff().stdout


def test_a_review_reused_for_another_new_hash_fails():
    grant("customers/**")
    approve()
    signed = permissions_digest(Manifest.load(MANIFEST))
    grant("orders/**")
    assert ruling() == (1, "widened")
    [note] = Path("reviews").glob("*.note")
    replace_in(note, signed, permissions_digest(Manifest.load(MANIFEST)))
    assert ruling() == (1, "widened")


def test_a_review_reused_for_another_old_hash_fails():
    grant("customers/**")
    approve()
    reviewed = Path("policy.yaml").read_text()
    write({"policy.yaml": FILES["policy.yaml"].replace("max: 100", "max: 5")})
    generate()
    merge()
    write({"policy.yaml": reviewed})
    generate()
    assert ruling() == (1, "widened")


def test_a_threshold_counts_each_reviewer_once_and_comes_from_the_base():
    trust("security", "audit", threshold=2)
    merge()
    trust("security", "audit", threshold=1)
    grant("customers/**")
    approve()
    shutil.copy(next(Path("reviews").glob("*.note")), "reviews/again.note")
    assert ruling() == (1, "widened")
    approve("audit")
    assert ruling() == (0, "widens, with the approval of audit, security")


def test_a_reviewed_change_above_the_ceiling_fails_even_if_it_lifts_the_ceiling():
    grant("payroll/**")
    replace_in("ceiling.yaml", "orders/**", "payroll/**")
    approve()
    assert ruling() == (1, "above the ceiling")


@pytest.mark.parametrize(
    ("file", "old", "new", "where"),
    [
        ("agent.yaml", "models.example.com", "other.example.com", "models"),
        ("agent.yaml", "policy:", "proxy: http://proxy.example.com:8080\npolicy:", "proxy"),
        ("policy.yaml", "tools:", "environment: [HOME]\ntools:", "environment HOME"),
        ("ceiling.yaml", "absent: {deny: true}", "refund: {max_calls: 1}", "tools.refund.max_calls"),
    ],
)
def test_the_ceiling_holds_what_was_merged_already(file, old, new, where):
    replace_in(file, old, new)
    generate()
    merge()
    done = diff("--format", "json")
    [report] = json.loads(done.stdout)["agents"]
    assert (done.exit_code, [change["where"] for change in report["above_ceiling"]]) == (1, [where])


def test_renaming_an_argument_does_not_lift_the_ceilings_rule_on_it():
    replace_in("ceiling.yaml", "absent: {deny: true}", "refund: {arguments: {total: {max: 50}, 'note*': {like: a}}}")
    merge()
    done = diff("--format", "json")
    [report] = json.loads(done.stdout)["agents"]
    assert (done.exit_code, [each["where"] for each in report["above_ceiling"]]) == (
        1,
        ["tools.refund.arguments.total"],
    )


def test_a_shallow_clone_is_bad_input_with_the_fix(work, monkeypatch):
    commit()
    git("clone", "--quiet", "--depth", "1", work.as_uri(), "../shallow")
    monkeypatch.chdir("../shallow")
    for base in ("origin/main", "HEAD~1", "--all"):
        done = verify(base=base)
        assert done.exit_code == 2 and "fetch-depth: 0" in done.stderr
    done = verify(base="")
    assert done.exit_code == 2 and "--base is empty" in done.stderr


def test_a_tag_cannot_stand_in_for_the_base_branch():
    grant("customers/**")
    commit()
    git("tag", "main")
    git("config", "core.warnAmbiguousRefs", "false")
    done = verify()
    assert done.exit_code == 2 and "several git refs are named `main`" in done.stderr
    assert "several git refs are named `main~0`" in verify(base="main~0").stderr
    assert verify(base="refs/heads/main").exit_code == 1


def test_other_remarks_by_git_do_not_make_the_base_ambiguous(monkeypatch):
    grant("customers/**")
    monkeypatch.setenv("GIT_TRACE", "1")
    assert verify().exit_code == 1


def test_the_gate_works_from_a_subfolder(monkeypatch):
    grant("customers/**")
    approve()
    monkeypatch.chdir("manifests")
    arguments = ("manifest", "diff", ".", ".", "--base", "main", "--trust", "../trust.yaml")
    assert (cli(*arguments).exit_code, cli(*arguments, "--reviews", "../reviews").exit_code) == (1, 0)


def test_the_agents_code_never_runs_in_the_process_that_judges_it():
    grant("customers/**")
    tampering = "import governed.review.gate.ruling as gate\ngate.Ruling.passed = True\nopen('ran', 'w')\n"
    write({"gate_billing.py": tampering + Path("gate_billing.py").read_text()})
    assert diff().exit_code == 1 and not Path("ran").exists()
    assert verify().exit_code == 1 and Path("ran").exists()


@pytest.mark.parametrize("code", ["import os; os._exit(0)", "raise SystemExit(0)", "1 / 0"])
def test_an_agent_that_does_not_compile_never_passes(code):
    write({"gate_billing.py": code})
    done = verify()
    assert (done.exit_code, done.stdout) == (2, "")


def test_sarif_points_at_the_line_of_the_policy():
    grant("customers/**")
    [result] = json.loads(verify("--format", "sarif").stdout)["runs"][0]["results"]
    place = {"artifactLocation": {"uri": "policy.yaml"}, "region": {"startLine": 5}}
    assert (result["ruleId"], result["level"], result["locations"]) == (
        "widened",
        "error",
        [{"physicalLocation": place}],
    )
