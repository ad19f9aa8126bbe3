import pytest

from governed import Agent, Budget, BuildError, Skill
from governed.agent.definition import compiled
from tests.kit import write

AGENT = """
    version: 1
    name: support
    instructions: Answer tickets.
    policy: [policy.yaml, {filesystem: {deny: [.env]}}]
    budget: {max_steps: 5}
    skills:
      answer:
        description: Answer one ticket
        tools: [read_file, "tools:refund"]
    profiles:
      prod: {policy: {}}
    """
POLICY = {"version": 1, "filesystem": {"read": ["notes/**"]}}


def project(folder, doc="Refund."):
    tools = f'from governed import tool\n@tool\ndef refund(amount: int) -> str:\n    """{doc}"""'
    write({f"{folder}/agent.yaml": AGENT, f"{folder}/policy.yaml": str(POLICY), f"{folder}/tools.py": tools})
    return f"{folder}/agent.yaml"


def test_a_file_and_python_give_the_same_manifest():
    loaded = Agent.load(project("one"))
    built = Agent(
        "support",
        instructions="Answer tickets.",
        policy=[POLICY, {"filesystem": {"deny": [".env"]}}],
        budget=Budget(max_steps=5),
        skills=[
            Skill("answer", description="Answer one ticket", tools=[compiled(loaded).tools["refund"].tool, "read_file"])
        ],
    )
    assert loaded.manifest().to_json() == built.manifest().to_json()


def test_two_agents_each_get_their_own_tools_module():
    agents = [Agent.load(project(name, name)) for name in ("one", "two")]
    assert [compiled(agent).tools["refund"].schema.description for agent in agents] == ["one", "two"]


def test_a_profile_replaces_keys_and_has_a_manifest_of_its_own():
    file = project("one")
    assert Agent.load(file, profile="prod").manifest().to_dict()["policy"][0]["filesystem"]["read"] == []
    with pytest.raises(BuildError, match="Did you mean `prod`"):
        Agent.load(file, profile="prdo")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("skils: {}", "Did you mean `skills`"),
        ("policy: missing.yaml", "missing.yaml doesn't exist"),
        ("tools: [raed_file]", "Did you mean `read_file`"),
        ("tools: ['nowhere:x']", "can't be imported"),
        ("tools: ['json:dump_s']", "Did you mean `dumps`"),
        ("tools: ['json:dumps']", "Decorate it with @tool"),
        ("tools: [{knowledge: k, description: d}]", "either `text` or `file`"),
        ("budget: {max_steps: lots}", "expected a number"),
        ("policy: {tools: {nothing: {deny: true}}}", "no tool is named `nothing`"),
        ("profiles: {prod: {modle: x}}", "Did you mean `model`"),
    ],
)
def test_a_mistake_names_its_line(line, message):
    write({"agent.yaml": f"version: 1\nname: a\n{line}"})
    with pytest.raises(BuildError, match=f"(?s)^agent.yaml:3: .*{message}"):
        Agent.load("agent.yaml")


def test_words_have_one_digest_however_an_editor_saved_them():
    clean, saved = "Café open.\nBe brief.", "Cafe\u0301\xa0open.  \nBe brief.\n"
    one, other = (Agent(text[:5].strip(" \xa0"), instructions=text).manifest() for text in (clean, saved))
    assert one == other


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("```yaml\nversion: 1\nname: a\n```", "Remove the ```"),
        ("version:\xa01\nname: a\n", "non-breaking"),
        ("version: 1\nname: a\npolicy: {filesystem: {deny: my\xa0keys}}", "non-breaking"),
    ],
)
def test_what_pasting_adds_is_named(text, advice):
    write({"pasted.yaml": text})
    with pytest.raises(BuildError, match=advice):
        Agent.load("pasted.yaml")
