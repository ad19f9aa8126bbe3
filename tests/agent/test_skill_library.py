import os
import re
from pathlib import Path

import pytest

import governed
from governed import Agent, BuildError, Runtime, ScriptedModel
from governed.skills import SkillDocument, SkillLibrary
from tests.kit import write

REVIEW = "---\nname: review\ndescription: 'Use when: reviewing'\nallowed-tools: [read_file, fetch]\n---\nBe kind.\n"


def agent(text=REVIEW, **options):
    Path("skills/review").mkdir(parents=True, exist_ok=True)
    Path("skills/review/SKILL.md").write_bytes(text if isinstance(text, bytes) else text.encode())
    return Agent("a", skills=SkillLibrary("skills", tools=["read_file", "write_file", "fetch"]), **options)


@pytest.mark.parametrize(
    "saved",
    [
        REVIEW.encode("utf-8-sig"),
        REVIEW.encode("utf-16"),
        REVIEW.replace("\n", "\r\n"),
        REVIEW.replace("'", ""),
        REVIEW.replace("'Use when: reviewing'", "Use when:\n  reviewing"),
        REVIEW.replace("'Use when: reviewing'", ">\n  Use when:\n  reviewing\nlicense: MIT"),
        REVIEW.replace("[read_file, fetch]", "read_file, fetch"),
        REVIEW.replace("[read_file, fetch]", "fetch read_file Bash(git add write_file :*) write_file(x)"),
        REVIEW.replace("allowed-tools", "allowed_tools"),
        REVIEW.replace("allowed-tools", "Allowed-Tools"),
        REVIEW.replace("allowed-tools", "allowedTools"),
        REVIEW.replace("allowed-tools", "allowed tools"),
    ],
)
def test_a_skill_reads_the_same_however_it_was_written(saved):
    clean = agent().manifest()
    assert agent(saved).manifest() == clean
    assert clean.to_dict()["skills"]["review"]["tools"] == ["fetch", "read_file"]


@pytest.mark.parametrize(
    ("text", "message"), [("Be kind.", "1: there is no front matter"), ("---\nname: a\n---\n", "`description`")]
)
def test_a_mistake_names_the_file(text, message):
    with pytest.raises(BuildError, match=f"SKILL.md:.*{message}"):
        agent(text)


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("alowed-tools", "4: unknown key `alowed-tools`(?s:.*)Did you mean `allowed-tools`"),
        ("allow_tool", "4: unknown key `allow_tool`"),
        ("disallowed-tools", "4: `disallowed-tools` isn't supported"),
        ("allowed-tools: []\nallowed_tools", "5: `allowed_tools` repeats"),
    ],
)
def test_a_key_that_was_meant_to_narrow_the_tools_is_never_skipped(key, message):
    with pytest.raises(BuildError, match=f"SKILL.md:{message}"):
        agent(REVIEW.replace("allowed-tools", key))


@pytest.mark.parametrize("source", ["skills", "skills/review"])
@pytest.mark.parametrize("name", ["skill.md", "Skill.md", "SKILL.MD"])
def test_a_skills_file_is_found_in_any_letter_case(name, source):
    clean = agent().manifest()
    Path("skills/review/SKILL.md").rename(f"skills/review/{name}")
    assert Agent("a", skills=SkillLibrary(source, tools=["read_file", "write_file", "fetch"])).manifest() == clean


async def test_only_the_skills_in_use_are_loaded_and_the_model_sees_a_body_only_once_it_is_chosen():
    class Loader:
        def metadata(self):
            return {"a": "First", "b": "Second", "broken": "Never used"}

        def load(self, name):
            return SkillDocument({"a": "Body of a", "b": "Body of b"}[name])

    def choose(request):
        assert request.instructions[0].endswith("- b: Second\n- a: First")
        return "a"

    model = ScriptedModel([choose, lambda request: str(request.instructions)])
    chooser = Agent("a", model=model, skills=[SkillLibrary(Loader(), use=["b", "a"])])
    assert (await governed.run(chooser, "go")).output == "['Body of a']"
    with pytest.raises(BuildError, match="Did you mean `broken`"):
        SkillLibrary(Loader(), use=["borken"]).prepare()


async def test_resources_are_read_in_pages_and_never_from_outside_the_skill():
    text = "short\n" * 500 + "x" * 40_000 + "\nend"
    write(
        {"skills/review/docs/long.md": text, "skills/review/.env": "", "secret": "", "skills/other/note.md": "theirs"}
    )
    write({"skills/other/SKILL.md": "---\ndescription: Other\n---"})
    os.symlink("../../secret", "skills/review/link")
    async with Runtime() as runtime, runtime.guard(agent(), skill="review") as guard:
        pages, cursor = [], {}
        while cursor is not None:
            page = (await guard.call("read_skill_resource", {"resource": "docs/long.md", **cursor})).output
            more = re.search(r"\n\[go on at line (?P<line>\d+), column (?P<column>\d+)\]$", page)
            pages.append(page[: more.start()] if more else page)
            cursor = more and more.groupdict()
        assert "".join(pages) == text and max(map(len, pages)) == 16_000
        for name in ("link", ".env", "../other/note.md", "note.md", "../../secret", str(Path("secret").absolute())):
            assert "no such resource" in (await guard.call("read_skill_resource", {"resource": name})).text
        assert (await guard.call("read_skill_resource", {"resource": "note.md"}, skill="other")).output == "theirs"


async def test_a_changed_resource_changes_the_manifest_and_is_refused_until_then():
    write({"skills/review/run.sh": "touch ran"})
    before = agent(policy={"filesystem": {"write": ["**"]}})
    write({"skills/review/run.sh": "touch ran again"})
    assert agent().manifest().to_dict()["skills"] != before.manifest().to_dict()["skills"]
    async with Runtime() as runtime, runtime.guard(before) as guard:
        assert "has changed" in (await guard.call("read_skill_resource", {"resource": "run.sh"})).text
    assert not Path("ran").exists()


async def test_an_agent_file_names_a_library_that_no_tool_may_write():
    agent(REVIEW.replace("fetch", "write_file"))
    library = "skill_library: {from: skills, use: [review], tools: [write_file]}"
    write({"agent.yaml": f"version: 1\nname: a\npolicy: {{filesystem: {{write: '**'}}}}\n{library}"})
    async with Runtime() as runtime, runtime.guard(Agent.load("agent.yaml")) as guard:
        assert (await guard.call("write_file", {"path": "skills/review/SKILL.md", "content": ""})).rule == "protected"


async def test_claude_codes_names_for_tools_stand_for_ours():
    front = "description: Review\nallowed-tools: Read, Grep, Bash(git diff:*), Write(./docs/**), TodoWrite"
    write({"skills/review/SKILL.md": f"---\n{front}\n---\nReview it."})
    library = SkillLibrary("skills", tools=["read_file", "search_files", "write_file", "run_command"])
    agent = Agent("a", skills=[library], policy={"commands": ["git **"]}, sandbox={"unsafe_unconfined": True})
    assert agent.manifest().to_dict()["skills"]["review"]["tools"] == ["read_file", "run_command", "search_files"]
    async with Runtime() as runtime, runtime.guard(agent, skill="review") as guard:
        assert (await guard.call("run_command", {"argv": ["git", "push"]})).verdict == "deny"
