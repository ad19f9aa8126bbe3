import json
from hashlib import sha256
from pathlib import Path

import pytest

from governed import Agent, BuildError, Manifest, Runtime, tool
from governed.agent.definition import compiled
from governed.manifest.checking import read_exactly
from governed.manifest.spec import ModelSpec
from governed.tools.declaring import executor_of


@tool
def login(password: str = "hunter2") -> str:
    return ""


def agent(read=("a/**", "b/**"), tools=("read_file", login)):
    return Agent("a", tools=tools, policy={"filesystem": {"read": read}}, proxy="http://me:hunter2@proxy.test:8080")


def test_the_hash_is_that_of_the_canonical_object_without_it():
    data = json.loads(agent().manifest().to_json())
    claimed = data.pop("hash")
    assert claimed == "sha256:" + sha256(json.dumps(data, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def test_order_and_repeats_do_not_matter():
    assert agent(["b/**", "a/**", "b/**"], [login, "read_file"]).manifest().to_json() == agent().manifest().to_json()


def test_it_holds_no_secret_and_no_path_of_this_machine(work):
    text = agent().manifest().to_json()
    assert "hunter2" not in text and str(work) not in text and str(Path(__file__).parent) not in text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_copy_loads_however_it_was_saved(encoding):
    Path("m.json").write_text(agent().manifest().to_json(), encoding, newline="\r\n")
    assert Manifest.load("m.json") == agent().manifest()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text.replace("a/**", "**"), "it was edited"),
        (lambda text: text[:200], "cut short"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "upgrade"),
        (lambda text: text.replace('"name": "a"', '"name": "b", "name": "a"'), "repeats a key"),
        (lambda text: "[]", "isn't a manifest"),
    ],
)
def test_a_damaged_one_is_refused(damage, message):
    Path("m.json").write_text(damage(agent().manifest().to_json()))
    with pytest.raises(BuildError, match=f"(?s)^m.json.*{message}"):
        Manifest.load("m.json")


async def test_the_guard_is_built_from_the_manifest_and_not_from_the_objects():
    policy = {"filesystem": {"read": ["a/**"]}}
    built = Agent("a", tools=["read_file"], policy=policy)
    policy["filesystem"]["read"].append("**")
    built.manifest().to_dict()["policy"][0]["filesystem"]["read"].append("**")
    compiled(built).executors["default"]["login"] = executor_of(login)
    async with Runtime() as runtime, runtime.guard(built) as guard:
        assert [(await guard.call(*each)).verdict for each in (("read_file", {"path": "b"}), ("login",))] == [
            "deny"
        ] * 2


def test_a_field_whose_name_only_resembles_a_known_one_is_unknown():
    with pytest.raises(BuildError, match="unknown field `name\\?`"):
        read_exactly({"provider": "p", "endpoint": "e", "name": "a", "name?": "b"}, ModelSpec, "manifest")
