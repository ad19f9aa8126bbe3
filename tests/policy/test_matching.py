"""The edges of matching a path: letter case, characters that mean something to RE2, drives and regions."""

import os

import pytest
from pathspec import PathSpec

from governed import BuildError, Principal, limits
from governed.errors import InputError
from governed.policy import gather
from governed.policy.commands import CommandSet, parse_command
from governed.policy.gather import resolve, resolve_under
from governed.policy.paths import PathSet, Workspace
from governed.policy.regions import labels_in_reach
from governed.policy.rules import Rules
from tests.kit import needs_links, not_on_windows
from tests.policy.kit import decision_on, rules_for

SITE = Workspace("/srv/App", "/home/ann")


def matches(pattern, path, *, deny=False):
    return PathSet([pattern], deny=deny).match(SITE.locate(f"/srv/App/{path}", folded=deny)) is not None


@pytest.mark.parametrize(
    ("pattern", "path", "as_a_grant", "as_a_deny"),
    [
        ("Notes/a", "Notes/a", True, True),
        ("Notes/a", "notes/a", False, True),
        ("ΟΔΟΣ/a", "οδοσ/a", False, True),
        ("?", "İ", True, True),
        ("a/[Z-a]", "a/_", True, True),
        ("a.*", "aXb", False, False),
        ("a+(*", "a+(b", True, True),
        ("€*", "€5", True, True),
        ("[+-,]", "-", False, False),
        ("[+-9]", "5", True, True),
        ("**/a/b", "x/a/b", True, True),
        ("**/a/b", "x/a/c", False, False),
        ("a/b/a", "x/b/y", False, False),
        ("**/a/**/b", "x/a/c", False, False),
        ("a/b/**", "x/b/c", False, False),
        ("**/a/b/**", "x/a/c", False, False),
    ],
)
def test_a_grant_matches_as_it_is_written_and_a_deny_in_any_case(pattern, path, as_a_grant, as_a_deny):
    assert (matches(pattern, path), matches(pattern, path, deny=True)) == (as_a_grant, as_a_deny)


def test_the_workspace_and_the_runtimes_own_files_are_known_in_any_case():
    site = Workspace("/srv/App", "/home/ann", unreadable=["/srv/App/State"])
    from_root, from_workspace, _ = site.locate("/SRV/app/state/a", folded=True)
    assert (site.protects("read", from_root), from_workspace) == (True, ("state", "a"))


def test_a_matcher_that_gives_up_is_an_error_and_not_a_miss(monkeypatch):
    nothing = PathSpec([]).check_file("a")
    monkeypatch.setattr(PathSpec, "check_file", lambda *_, **__: nothing)
    with pytest.raises(MemoryError):
        matches("*.pem", "a.pem", deny=True)


def test_a_pattern_has_a_longest_length_and_no_range_that_runs_backwards():
    assert matches("a" * limits.PATTERN_CHARACTERS, "a" * limits.PATTERN_CHARACTERS)
    with pytest.raises(BuildError, match="runs backwards"):
        rules_for({"filesystem": {"deny": "[a-z9-0]"}})


def test_a_command_needs_a_program():
    with pytest.raises(ValueError, match="a program's name"):
        parse_command("''")
    assert CommandSet(["ls **"]).match([]) is None


@not_on_windows("the names are Windows's own there")
@pytest.mark.parametrize("name", ["NUL", "a.", "a:b", "ENV~1", "x/../ENV~1"])
def test_a_name_that_only_windows_reads_as_another_is_a_plain_one_elsewhere(name):
    assert decision_on(rules_for({"filesystem": {"read": "**"}}), read=name).verdict == "allow"


@needs_links
@not_on_windows("it follows links in its own way")
def test_a_link_of_one_letter_is_followed(work):
    os.symlink("elsewhere", "a")
    assert resolve("a/b", gather.workspace_at(".")) == (f"{work}/a/b", f"{work}/elsewhere/b")


@pytest.mark.parametrize(
    ("denies", "path", "is_refused"),
    [
        (["notes", "/Secrets"], "C:/SECRETS/a", True),
        (["/Secrets"], "C:/other/a", False),
        (["/Secrets", "/*/Secrets"], "C:/Secrets/a", False),
        (["/Secrets"], "//host/Secrets/a", False),
        (["~/Secrets"], "C:/Secrets/a", False),
    ],
)
@pytest.mark.parametrize("is_windows", [True, False])
def test_on_windows_a_deny_that_names_no_drive_still_holds(denies, path, is_refused, is_windows, monkeypatch):
    monkeypatch.setattr(gather, "_IS_WINDOWS", is_windows)
    monkeypatch.setattr(gather, "resolve", lambda path, _: (path, path))
    rules = rules_for({"filesystem": {"deny": denies}})
    if is_refused and is_windows:
        with pytest.raises(ValueError, match="/Secrets names no drive"):
            resolve_under(rules, path, SITE)
    else:
        assert resolve_under(rules, path, SITE) == (path, path)


def reading(*grants, deny=()):
    return {"filesystem": {"read": grants, "deny": deny}}


@pytest.mark.parametrize(
    ("layers", "labelled", "is_in_reach"),
    [
        ([reading("**", deny=["other/**"])], ["customers/**"], True),
        ([reading("**", deny=["customers/*.md"])], ["customers/**"], True),
        ([reading("**", deny=["data/customers"])], ["data/customers/old"], False),
        ([reading("notes")], ["customers/**"], False),
        ([reading("notes/**")], ["secret"], True),
        ([reading("notes/**")], ["customers/**", "notes/private"], True),
        ([reading("**"), reading("notes/**")], ["customers/**"], False),
        ([reading("**"), {}], ["customers/**"], True),
        ([reading()], ["/usr/share/customers"], True),
        ([reading()], ["/opt/customers"], False),
        ([reading("**", deny=["data/**"])], ["data/customers"], False),
    ],
)
def test_a_process_takes_a_label_unless_it_could_read_nothing_that_has_it(layers, labelled, is_in_reach):
    labelling = rules_for({"labels": {"private": {"paths": labelled}}}).layers
    assert bool(labels_in_reach(rules_for(layers).layers, labelling, SITE, ("/usr",))) is is_in_reach


@pytest.mark.parametrize(("tenant", "read"), [('"acme"', "acme"), ("7", "7"), ("null", None)])
def test_a_principals_tenant_is_read_from_beside_its_id(tenant, read):
    assert Principal.from_json(f'{{"id": "u", "tenant": {tenant}}}').tenant == read


@pytest.mark.parametrize("tenant", ["", "a\x1fb", 7])
def test_a_tenant_is_printable_text(tenant):
    with pytest.raises(InputError, match="tenant must be printable"):
        Principal("u", tenant=tenant)


@pytest.mark.parametrize(
    ("typed", "verdict"),
    [("Pay ann...", "allow"), ("Pay ann...x", "deny"), ("Pay ann....Now", "allow"), ("xann", "deny")],
)
def test_a_value_comes_from_the_user_only_as_a_whole_word(typed, verdict):
    rules = rules_for({"tools": {"act": {"arguments": {"x": {"from": "user"}}}}})
    assert decision_on(rules, typed=typed, x="ann").verdict == verdict


def test_one_layer_is_enough_to_hide_errors_and_to_trust_a_tool():
    layers = [{}, {"tool_errors": "hidden", "tools": {"start": {"arguments": {"argv": {"from": "act"}}}}}]
    assert (rules_for(layers).hides_errors, rules_for(layers).is_source) == (True, True)


def test_marks_come_from_rules_that_test_nothing_and_from_the_agent_beneath_a_ceiling():
    rules = rules_for({"tools": {"act": {"arguments": {"x": {"is": "read_path"}}}}})
    assert (rules.arguments, rules.resources["x"]) == ([], {"read_path"})
    assert Rules("s", "act", rules.spec, ["act"], rules.layers, is_lookup=True).resources["x"] == {"read_path"}
    assert Rules("s", "act", rules.spec, ["act"], (), marks=rules.resources).resources["x"] == {"read_path"}


def test_a_command_is_not_among_the_paths_and_urls_that_each_call_has():
    assert rules_for({}, "start").always_marked == []


def test_a_servers_process_has_layers_of_its_own():
    own = rules_for({"network": {"allow": "h.test"}}).layers
    assert Rules("s", "act", None, (), rules_for({}).layers, own).process_layers == own
