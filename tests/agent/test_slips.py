"""One thing where a list belongs, and an agent where a tool does."""

import pytest

from governed import Agent, Guardrail, Hook, Skill, tool
from governed.errors import BuildError


@pytest.mark.parametrize(
    ("key", "one"),
    [
        ("skills", Skill("s")),
        ("interceptors", print),
        ("hooks", Hook()),
        ("guardrails", Guardrail()),
        ("listeners", print),
    ],
)
def test_one_member_in_place_of_a_list_is_a_build_error(key, one):
    with pytest.raises(BuildError, match=f"{key} must be a list"):
        Agent("a", **{key: one})


def test_one_effect_is_not_read_as_its_letters():
    with pytest.raises(BuildError, match="effects must be a list"):

        @tool(effects="network")
        def send(text: str) -> None: ...

        Agent("a", tools=[send])


def test_an_agent_among_the_tools_points_to_as_tool():
    with pytest.raises(BuildError, match="as_tool"):
        Agent("a", tools=[Agent("b")])


def test_an_error_is_placed_even_if_its_own_words_look_like_a_place(tmp_path):
    (tmp_path / "unready.py").write_text("raise OSError('db:5432: refused')")
    (tmp_path / "agent.yaml").write_text("version: 1\nname: a\ntools: ['unready:look']\n")
    with pytest.raises(BuildError, match=r"agent\.yaml:3: .* db:5432: refused"):
        Agent.load(tmp_path / "agent.yaml")
