"""`manifest diff` and `manifest inspect` on files, in each format, and on bad input."""

import json
from pathlib import Path

import pytest

from governed.manifest import Manifest
from tests.kit import ROOT, cli, write
from tests.review.kit import agent, files, hosts, replace_in, save


@pytest.fixture(autouse=True)
def manifests(work):
    save("old.json", agent(files(["notes/**"])))
    save("new.json", agent(files(["notes/**", "customers/**"])))


def diff(*arguments):
    return cli("manifest", "diff", *arguments)


def test_json_has_the_documented_fields():
    done = diff("old.json", "new.json", "--format", "json")
    report = json.loads(done.stdout)
    [change] = report["changes"]
    assert (done.exit_code, report["widened"], change["effect"], change["proven"]) == (1, True, "widens", True)
    assert change["witness"] == {
        "skill": "answer",
        "tool": "read_file",
        "arguments": {"path": "customers/a"},
        "given": {},
        "before": "deny",
        "after": "allow",
    }
    assert diff("new.json", "old.json").exit_code == 0


def test_without_a_source_map_sarif_points_into_the_manifest():
    [result] = json.loads(diff("old.json", "new.json", "--format", "sarif").stdout)["runs"][0]["results"]
    place = result["locations"][0]["physicalLocation"]
    assert (
        "customers/**"
        in Path(place["artifactLocation"]["uri"]).read_text().split("\n")[place["region"]["startLine"] - 1]
    )


@pytest.mark.parametrize("command", [("diff", "old.json"), ("inspect",)])
def test_a_pattern_stays_text_in_markdown(command):
    save("new.json", agent(files(["<img src=x>|@team\u202e`"])))
    text = cli("manifest", *command, "new.json", "--format", "markdown").stdout
    assert r"\<img src=x\>\|<!-- -->@<!-- -->team\\u202e\`" in text and "\u202e" not in text


def test_a_pattern_stays_text_in_mermaid():
    save("new.json", agent(files(['a"] --> x<b>'])))
    text = cli("manifest", "inspect", "new.json", "--format", "mermaid").stdout
    assert text.startswith("flowchart LR\n") and '["read a#34;#93; --#62; x#60;b#62;"]' in text


def test_inspect_shows_who_can_do_what_on_one_screen():
    lines = cli("manifest", "inspect", ROOT / "manifests/support.json").stdout.splitlines()
    words = [" ".join(line.split()) for line in lines]
    assert "answer read_file low arguments read customers/**, notes/**, except *.pem, .env" in words
    assert "at most 3 calls" in words and len(lines) <= 24


def test_inspect_names_the_risks():
    save("new.json", agent(files(["**"]) | hosts(["h.test"]), ["read_file", "fetch"]))
    risks = cli("manifest", "inspect", "new.json").stdout.partition("Risks:")[2]
    assert "the whole workspace" in risks and "fetch can send data out" in risks


def test_two_folders_are_compared_file_by_file():
    narrow, wide = agent(files(["notes/**"])), agent(files(["**"]))
    for file, each in {
        "prod": narrow,
        "dev": wide,
        "gone": agent(tools=["fetch"], name="gone"),
        "here": agent(name="moved"),
    }.items():
        save(f"old/{file}.json", each)
    for file, each in {"prod": wide, "dev": wide, "added": agent(name="added"), "a/b": agent(name="moved")}.items():
        save(f"new/{file}.json", each)
    done = diff("old", "new", "--format", "json")
    assert done.exit_code == 1
    assert {each["file"]: each["passed"] for each in json.loads(done.stdout)["agents"]} == {
        "new/prod.json": False,
        "new/dev.json": True,
        "new/added.json": False,
        "new/a/b.json": True,
        "old/gone.json": True,
    }


def edited(text):
    return text.replace("notes/**", "**")


def newer(text):
    return text.replace('"version": 1', '"version": 2')


def with_an_unknown_field(text):
    return Manifest({**json.loads(text), "novel": 1}).to_json()


def cut_short(text):
    return text[:400]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (edited, "hash doesn't match"),
        (newer, "version is 2, and this release reads 1"),
        (with_an_unknown_field, "unknown field `novel`"),
        (cut_short, "cut short"),
        (lambda _: "", "isn't a manifest"),
    ],
)
def test_a_bad_manifest_gets_an_error_that_names_the_file_and_the_cause(spoil, cause):
    write({"bad.json": spoil(Path("old.json").read_text())})
    for done in (diff("old.json", "bad.json"), diff("bad.json", "old.json"), cli("manifest", "inspect", "bad.json")):
        assert (done.exit_code, done.stdout) == (2, "")
        assert done.stderr.startswith("error: bad.json") and cause in done.stderr


@pytest.mark.parametrize("pair", [("missing.json", "new.json"), ("old.json", "missing"), ("old.json", ".")])
def test_a_missing_or_mismatched_side_is_bad_input(pair):
    assert diff(*pair).exit_code == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("reviewers: {a: KEY}\nthreshold: 2", "trust.yaml:3: the threshold is 2"),
        ("reviewers: {a: KEY}\nthreshold: 0", "trust.yaml:3: expected a whole number from 1 up"),
        ("reviewers: {a: KEY, b: KEY}", "trust.yaml:2: reviewer b has another reviewer's key"),
        ("reviewers: {a: nonsense}", "trust.yaml:2: reviewer a"),
        ("reviewer: {a: KEY}", "`reviewers`"),
        ("ceiling: missing.yaml", "missing.yaml: can't be read"),
    ],
)
def test_a_bad_trust_file_is_bad_input(text, cause):
    write({"trust.yaml": "version: 1\n" + text.replace("KEY", cli("keygen", "a.key").stdout.strip())})
    done = diff("old.json", "old.json", "--trust", "trust.yaml")
    assert done.exit_code == 2 and cause in done.stderr


def test_a_review_holds_after_windows_has_saved_it_and_a_damaged_one_is_named():
    write({"trust.yaml": f"version: 1\nreviewers: {{a: {cli('keygen', 'a.key').stdout.strip()}}}"})
    cli("manifest", "approve", "old.json", "new.json", "--key", "a.key")
    [note] = Path("reviews").glob("*.note")
    note.write_text(note.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert diff("old.json", "new.json", "--trust", "trust.yaml").exit_code == 0
    replace_in(note, "\n\n", "\n")
    done = diff("old.json", "new.json", "--trust", "trust.yaml")
    assert done.exit_code == 2 and str(note) in done.stderr


def test_approve_signs_nothing_when_nothing_widens():
    cli("keygen", "a.key")
    assert "nothing to sign" in cli("manifest", "approve", "new.json", "old.json", "--key", "a.key").stdout
    assert not Path("reviews").exists()
