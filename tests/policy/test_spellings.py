"""Paths, URLs and their patterns, at the edges of what is taken."""

import os
from pathlib import Path
from unicodedata import normalize

import msgspec
import pytest

from governed import BuildError, Policy, limits
from governed.policy.gather import gather, workspace_at
from tests.kit import needs_links, not_on_windows
from tests.policy.kit import decision_on, rules_for

EVERYWHERE = {"filesystem": {"read": "/**"}, "network": {"allow": ["*", "http://*"]}}


def recorded(**arguments):
    facts, given = gather(rules_for(EVERYWHERE), {"method": "GET", **arguments}, workspace_at("."))
    return msgspec.json.decode(msgspec.json.encode(facts.record(b""))), given


@needs_links
def test_a_path_is_recorded_as_given_only_if_that_differs(work):
    os.symlink("a", "link")
    plain = {"argument": "read", "access": "read", "path": str(work / "a")}
    assert recorded(read="./a") == ({"paths": [plain]}, {"method": "GET", "read": str(work / "a")})
    facts, given = recorded(read=Path("link"))
    assert (facts, given["read"]) == ({"paths": [plain | {"given": str(work / "link")}]}, work / "a")


@pytest.mark.parametrize(("path", "meant"), [("~", "{home}"), ("~/a", "{home}/a"), ("~a", "{w}/~a"), ("{w}//", "{w}")])
def test_the_executor_gets_one_spelling_of_a_path(path, meant, work, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(work / "home"))
    assert recorded(read=path.format(w=work))[1]["read"] == meant.format(
        w=work.as_posix(), home=f"{work.as_posix()}/home"
    )


@needs_links
def test_a_link_to_a_name_with_a_control_character_is_refused():
    os.symlink("a\nb", "link")
    assert "link that can't be resolved" in recorded(read="link")[0]["unusable"]


@not_on_windows("two slashes begin a share's name")
def test_two_slashes_in_front_are_one(work):
    assert recorded(read=f"/{work}")[1]["read"] == str(work)


def test_a_path_or_url_may_be_as_long_as_its_limit():
    path, url = "a/" * (limits.PATH_CHARACTERS // 2), "https://h.test/".ljust(limits.URL_CHARACTERS, "a")
    assert recorded(read=path, urls=[url])[0].keys() == {"paths", "urls"}
    assert "PATH_CHARACTERS" in recorded(read=path + "a")[0]["unusable"]
    assert "URL_CHARACTERS" in recorded(urls=[url + "a"])[0]["unusable"]


LONGEST_HOST = ".".join(["a" * 63] * 4)[:253]


@pytest.mark.parametrize(
    ("url", "kept"),
    [
        ("HTTPS://H.test:443/a?q=1", "https://h.test/a"),
        ("http://h.test:1", "http://h.test:1/"),
        ("http://h.test:65535", "http://h.test:65535/"),
        ("http://[2001:db8:0:0::1]/", "http://[2001:db8::1]/"),
        (f"https://{LONGEST_HOST}", f"https://{LONGEST_HOST}/"),
    ],
)
def test_a_url_is_recorded_in_one_spelling(url, kept):
    assert recorded(urls=[url])[0] == {"urls": [{"argument": "urls", "method": "GET", "url": kept}]}


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("https://a.test\\@h.test", "parsers disagree"),
        ("https://h.test:x", "can't be parsed"),
        ("ftp://h.test:21", "doesn't start with"),
        ("https://h.test:0", "port"),
        ("https://h.test:65536", "port"),
        ("https://192.0.513", "written in full"),
        ("https://[::ffff:192.0.2.1]", "wraps an IPv4"),
        ("https://[2001:db8::1%25a]", "has a zone"),
        ("https://a..test", "valid name"),
        (f"https://{LONGEST_HOST}a", "valid name"),
    ],
)
def test_a_url_that_could_mean_two_things_is_refused(url, words):
    assert words in recorded(urls=[url])[0]["unusable"]


@pytest.mark.parametrize(
    ("allow", "deny", "allowed", "denied"),
    [
        (["h.test/a/*"], [], ["h.test/a/b", "h.test//a/b"], ["h.test/a/b%2Fc", "h.test/a;x/b", "h.test/a/b/c"]),
        (["h.test/a", "h.test/b"], [], ["h.test/a", "h.test/b"], ["h.test/a/b", "h.test/c", "h.test/A"]),
        (["h.test/*"], [], ["h.test/a"], ["h.test/**", "h.test/%252e"]),
        (["h.test"], [], ["h.test/%252e"], ["h.test:80"]),
        (["h.test"], ["h.test/Admin"], ["h.test/b"], ["h.test/admin/x", "h.test/%252e", "h.test/admin%2Fx"]),
        (["h.test", "h.test:1"], ["h.test:1"], ["h.test"], ["h.test:1"]),
        (["h.test"], ["http://h.test:443", "POST h.test"], ["h.test"], []),
        (["get HTTPS://h.test"], [], ["h.test"], []),
        (["http://h.test:443"], [], [], ["h.test"]),
        (["192.0.2.1", "[2001:db8::1]"], ["*"], [], ["192.0.2.1", "[2001:db8::1]"]),
        (["*"], [], ["h.test", "1.test"], ["192.0.2.1", "[2001:db8::1]"]),
        (["*.bücher.test"], [], ["a.xn--bcher-kva.test"], ["xn--bcher-kva.test"]),
    ],
)
def test_a_grant_needs_every_reading_of_a_url_and_a_deny_needs_one(allow, deny, allowed, denied):
    rules = rules_for({"network": {"allow": allow, "deny": deny}})
    found = {url: decision_on(rules, urls=[f"https://{url}"]).verdict for url in allowed + denied}
    assert found == dict.fromkeys(allowed, "allow") | dict.fromkeys(denied, "deny")


@pytest.mark.parametrize(
    ("read", "deny", "allowed", "denied"),
    [
        (["~"], [], ["~"], ["~/a", "."]),
        (["~a"], [], ["~a"], ["a"]),
        (["/"], ["."], ["/", "/outside"], [".", "a"]),
        (["/**"], ["W"], ["a"], ["a/w", "/outside/w"]),
        (["/**"], ["~/a"], ["a"], ["~/A/b"]),
        (["/**"], ["**/a/b"], ["a/c"], ["x/a/b", "/outside/a/b"]),
        (["/**"], ["/Outside/?"], ["/outside/ab"], ["/outside/a", "/OUTSIDE/ß"]),
        ([normalize("NFD", "é")], [], ["é"], ["e"]),
        (["[a-c]", "[+-9]x", "[^a-y]y"], [], ["b", "c", ".x", "0x", "zy"], ["d", "-", "ay", "B"]),
        (["**/a/*", "*/b/**", "**/c*/**"], [], ["x/a/y", "x/b", "x/cc/y"], ["a", "b", "x/y/b"]),
    ],
)
def test_a_pattern_is_matched_from_its_own_anchor(read, deny, allowed, denied, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "Home"))
    rules = rules_for({"filesystem": {"read": read, "deny": deny}})
    found = {path: decision_on(rules, read=path).verdict for path in allowed + denied}
    assert found == dict.fromkeys(allowed, "allow") | dict.fromkeys(denied, "deny")


def paths(*cases):
    return [({"filesystem": {"deny": [text]}}, words) for text, words in cases]


def urls(*cases):
    return [({"network": {"deny": [text]}}, words) for text, words in cases]


def commands(*cases):
    return [({"commands": [text]}, words) for text, words in cases]


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        *paths(("~ann/a", "isn't expanded"), ("$HOME/a", "aren't expanded"), ("a\u200b", "invisible")),
        *paths(("a ", "a space"), ("“a", "curly"), ("a”", "curly"), ("a**", "stand alone")),
        *paths(("[[:alpha:]]", "named character"), ("[z-a]", "backwards")),
        *urls(("a b c", "expected"), ("ann@h.test", "expected"), ("ftp://h.test:21", "scheme must")),
        *urls(("h.test/a?b=c", "a query"), ("a*.test", "whole host"), ("*.192.0.2.1", "no subdomains")),
        *urls(
            ("h.test:x", "its port"), ("h.test:١", "its port"), ("h.test:000080", "its port"), ("h.test ", "a space")
        ),
        *commands(("'' a", "program's name"), ("* a", "program's name"), ("/bin/ls", "program's name")),
        *commands(("ls ** a", "at the end"), ("ls a*", "whole argument"), ("ls | wc", "pipes"), ("ls ", "a space")),
    ],
)
def test_a_pattern_that_would_never_match_says_why(policy, words):
    with pytest.raises(BuildError, match=words):
        Policy.from_dict(policy)
