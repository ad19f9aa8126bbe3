import os
import unicodedata
from pathlib import Path
from tempfile import gettempdir

import pytest

from governed import Agent, BuildError, Ledger, Policy, ReadPath, Runtime, WritePath, tool
from tests.kit import call, entries, needs_links, not_on_windows, write

DRIVE = Path(gettempdir()).drive


@tool
async def read(path: ReadPath) -> str:
    return str(path)


@tool
async def put(path: WritePath) -> str:
    return str(path)


async def verdict(path, **filesystem):
    return (await call(read, {"path": path}, policy={"filesystem": filesystem})).verdict


@pytest.mark.parametrize(
    ("grant", "allowed", "denied"),
    [
        ("data/**", ["data", "./data//a", "{w}/data/a", "data/a/b", "x/../data/a"], ["data-old/x", "data/../secret"]),
        ("data/**", ["data/"], ["/etc/hostname", "Data/a", "", "../w2/data/a"]),
        ("data/", ["data", "data/a/b"], ["database"]),
        ("./data/*.csv", ["data/a.csv", "data/.csv"], ["data/x.csv/secret", "data/a/b.csv", "data", "data/a.CSV"]),
        ("*.md", ["a.md", ".hidden.md"], ["sub/a.md", "/a.md"]),
        ("**/x", ["x", "a/b/x"], ["/x", "../x", "x/y"]),
        ("**", [".", "a/b"], ["..", "/etc/hostname"]),
        (f"{DRIVE}/srv/data/**", ["/srv/data/a"], ["srv/data/a", "/srv/data2"]),
        ("a[!x]b", ["a-b"], ["a/b", "axb"]),
        ("a?b", ["aéb"], ["a/b", "ab"]),
        pytest.param("#notes /**", ["#notes /a"], ["#notes/a"], marks=not_on_windows("no name ends in a space")),
        ("café/**", [unicodedata.normalize("NFD", "café/a")], ["cafe/a"]),
    ],
)
async def test_a_grant_covers_what_it_names_and_nothing_else(grant, allowed, denied, work):
    found = {path: await verdict(path.format(w=work), read=[grant]) for path in allowed + denied}
    assert found == dict.fromkeys(allowed, "allow") | dict.fromkeys(denied, "deny")


@pytest.mark.parametrize(
    ("deny", "denied", "allowed"),
    [
        (".env", [".ENV", "a/b/.env", ".env/x", "/outside/.env"], [".envy", "a.env"]),
        ("*.pem", ["k.PEM", "a/k.pem/b", "/outside/k.pem"], ["pem"]),
        ("**/x", ["x", "a/x/b", "/outside/x"], ["xx"]),
        ("data/*.csv", ["data/a.csv", "DATA/a.csv/secret"], ["data/a/b.csv", "other/data/a.csv"]),
        ("private/**", ["private", "Private/a"], ["a/private"]),
        ("straße/**", ["STRAßE/a"], ["street"]),
    ],
)
async def test_a_deny_beats_a_grant_at_any_depth_and_in_any_case(deny, denied, allowed):
    found = {path: await verdict(path, read=["/**"], deny=[deny]) for path in allowed + denied}
    assert found == dict.fromkeys(allowed, "allow") | dict.fromkeys(denied, "deny")


@pytest.mark.parametrize("target", ["secret", "missing/file"])
@needs_links
async def test_a_link_out_of_a_grant_is_denied_and_the_reason_says_where_it_points(target, work):
    write({"data/a": "", "secret": ""})
    os.symlink(work / target, "data/link")
    outcome = await call(read, {"path": "data/link"}, policy={"filesystem": {"read": ["data/**"]}})
    assert outcome.verdict == "deny" and f'points to "{target}"' in outcome.reason


@needs_links
async def test_a_deny_sees_the_path_as_given_too():
    write({"data/plain": ""})
    os.symlink("plain", "data/.env")
    assert await verdict("data/.env", read=["data/**"], deny=[".env"]) == "deny"


@needs_links
async def test_dots_after_a_link_go_up_from_its_target(work):
    write({"data/a": "", "outside/inner/x": ""})
    os.symlink(work / "outside/inner", "data/link")
    os.symlink("loop", "data/loop")
    assert await verdict("data/link/../secret", read=["data/**"]) == "deny"
    assert await verdict("data/loop/../link/x", read=["data/**"]) == "deny"


@needs_links
async def test_the_executor_gets_the_resolved_path_in_a_workspace_reached_through_a_link(work):
    os.symlink(work, "../alias")
    policy = {"filesystem": {"read": ["data/**"]}}
    assert (await call(read, {"path": "data/a"}, policy=policy, workspace="../alias")).output == str(work / "data/a")


async def test_home_is_expanded_in_rules_and_arguments_alike(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    for path in ("~/notes/a", f"{tmp_path}/home/notes/a"):
        assert await verdict(path, read=["~/notes/**"]) == "allow"
    assert await verdict("notes/a", read=["~/notes/**"]) == "deny"


@pytest.mark.parametrize("path", ["a\0b", "a\nb/.env", "a\x1b[2J", "a" * 5000])
async def test_an_unusable_path_is_denied_and_recorded(path):
    assert await verdict(path, read=["**"]) == "deny"
    assert [entry["verdict"] for entry in entries("tool.decided")] == ["deny"]


async def test_writing_does_not_imply_reading_and_no_policy_grants_nothing():
    assert await verdict("a", write=["**"]) == "deny"
    assert (await call(put, {"path": "a"}, policy={"filesystem": {"read": ["**"]}})).verdict == "deny"
    assert (await call(read, {"path": "a"})).verdict == "deny"


@pytest.mark.parametrize(
    ("pattern", "advice"),
    [
        ("", "empty"),
        ("!data/x", "deny"),
        ("{a,b}", ""),
        ("a\\b", ""),
        ("../x", ""),
        ("a[b", ""),
        ("a" * 1025, "PATTERN"),
    ],
)
def test_a_pattern_that_would_silently_misfire_is_an_error(pattern, advice):
    with pytest.raises(BuildError, match=f"filesystem.read.*{advice}"):
        Policy.from_dict({"filesystem": {"read": [pattern]}})


async def test_hostile_patterns_and_ten_thousand_rules_still_decide():
    assert await verdict("a" * 250, read=["*a" * 40 + "*b"]) == "deny"
    many = [f"d{n}/*.t{n}" for n in range(5_000)]
    policy = Policy.from_dict({"filesystem": {"read": many, "deny": [f"*x{n}*.t{n}" for n in range(4_999)]}})
    agent = Agent("many", tools=[read], policy=policy)
    async with Runtime() as runtime, runtime.guard(agent) as guard:
        found = [(await guard.call("read", {"path": path})).verdict for path in ("d4998/a.t4998", "d4998/x4998.t4998")]
    assert found == ["allow", "deny"]


async def test_the_runtimes_own_files_are_out_of_reach_whatever_the_policy_says():
    write(
        {
            "agent.yaml": "{version: 1, name: a, policy: policy.yaml, tools: [read_file, write_file, 'mine:hello']}",
            "policy.yaml": "{version: 1, filesystem: {read: ['/**'], write: ['/**']}}",
            "mine.py": "from governed import tool\n@tool\ndef hello() -> str: ...",
        }
    )
    agent = Agent.load("agent.yaml")
    Path("manifest.json").write_text(agent.manifest().to_json())
    own = ["agent.yaml", "POLICY.yaml", "mine.py", "__pycache__/mine.pyc", "manifest.json", "audit/x"]
    if os.name != "nt":
        os.symlink("policy.yaml", "alias")
        own.append("alias")
    secret = ["kept/state.db", ".governed/signing.key", "audit/payloads/x"]
    runtime = Runtime(ledger=Ledger("audit"), state="kept", manifests=["manifest.json"])
    async with runtime, runtime.guard(agent) as guard:
        writes = [await guard.call("write_file", {"path": path, "content": ""}) for path in own + secret]
        reads = [await guard.call("read_file", {"path": path}) for path in secret]
        assert {outcome.rule for outcome in writes + reads} == {"protected"}
        assert (await guard.call("write_file", {"path": "other", "content": ""})).ok


@pytest.mark.skipif(os.name != "nt", reason="only Windows has drives")
async def test_a_deny_that_names_no_drive_lets_nothing_through_and_says_what_to_write():
    policy = {"filesystem": {"read": ["/**"], "deny": ["/secrets/**"]}}
    assert "write `/*/secrets/**`" in (await call(read, {"path": "/Secrets/a"}, policy=policy)).reason
    assert [await verdict(path, read=["/**"], deny=["/*/secrets/**"]) for path in ("/secrets/a", "/a")] == [
        "deny",
        "allow",
    ]
