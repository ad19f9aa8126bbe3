"""Entries for a SIEM: valid by the published schema, and each sent at least once through restarts."""

import json
import subprocess
import sys
import time
from pathlib import Path

import jsonschema
import pytest
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema

from governed.audit.ocsf import OCSF_VERSION
from tests.audit.kit import serve
from tests.kit import LEDGER, ROOT, cli, entries
from tests.ledger.kit import KEY, fill, make_key, rechain

EXPORT = ["ledger", "export", "--format", "ocsf", "--cursor", "cursor", "-o", "events"]


def events():
    text = Path("events").read_text() if Path("events").exists() else ""
    return [json.loads(line) for line in text.splitlines(keepends=True) if line.endswith("\n")]


def sent():
    return [event["metadata"]["uid"] for event in events()]


def hashes():
    return [entry["hash"] for entry in entries()]


def test_every_event_is_valid_and_each_number_has_the_schemas_name():
    serve(key=make_key())
    cli("halt", "--reason", "Incident 7", "--by", "ops", "--key", KEY)
    old = [ROOT / "tests/compatibility/v1" / name for name in ("archive", "ledger")]
    assert cli(*EXPORT, LEDGER, *old).exit_code == 0
    published = get_ocsf_schema(version=OCSF_VERSION)
    schema = OcsfJsonSchemaEmbedded(published).get_class_schema("api_activity", ["security_control"])
    validator, attributes = jsonschema.Draft202012Validator(schema), published["classes"]["api_activity"]["attributes"]
    assert not validator.is_valid(events()[0] | {"severity_id": 42})
    for event in events():
        validator.validate(event)
        for name in ("severity", "action", "disposition", "status"):
            if (number := event.get(f"{name}_id", 99)) != 99:
                assert attributes[f"{name}_id"]["enum"][str(number)]["caption"] == event[name]
    denial = next(
        it for it in events() if it.get("disposition") == "Blocked" and it["actor"].get("user") == {"uid": "u-17"}
    )
    assert (denial["api"]["operation"], denial["policy"]["name"]) == ("read_file", "filesystem.deny .env")
    assert {"m-3", "ops"} <= {event["actor"].get("user", {}).get("uid") for event in events()}


def test_a_follower_that_is_killed_goes_on_from_its_cursor():
    def follow_until_all_are_sent(then):
        with subprocess.Popen([sys.executable, "-m", "governed_cli", *EXPORT, "--follow"]) as follower:
            try:
                then()
                deadline = time.monotonic() + 60
                while not (Path("cursor").exists() and hashes()[-1] in Path("cursor").read_text()):
                    assert time.monotonic() < deadline and follower.poll() is None
                    time.sleep(0.05)
            finally:
                follower.kill()

    serve(segment_bytes=2_000)
    follow_until_all_are_sent(lambda: fill(5, segment_bytes=2_000))
    serve(segment_bytes=2_000)
    follow_until_all_are_sent(lambda: fill(5, segment_bytes=2_000))
    assert sent() == hashes()


def test_half_an_event_that_a_crash_left_spoils_no_other():
    fill(2)
    Path("events").write_text('{"class_uid":60')
    cli(*EXPORT)
    assert [json.loads(line)["metadata"]["uid"] for line in Path("events").read_text().splitlines()[1:]] == hashes()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda: rechain(entries()[:-2]), "it ends at 3, and 5 was sent"),
        (lambda: rechain([*entries()[:3], *entries()[1:]]), "isn't the one that was sent"),
    ],
)
def test_a_cursor_refuses_a_ledger_that_is_not_the_one_it_sent(change, words):
    fill(5)
    cli(*EXPORT)
    change()
    done = cli(*EXPORT)
    assert (done.exit_code, words in done.stderr, len(sent())) == (1, True, 6)


@pytest.mark.parametrize(
    "options",
    [
        "--table calls --format ocsf",
        "--table calls --principal u-17",
        "--table manifests --tool refund",
        "--format csv --follow",
        "--cursor .governed/ledger/cursor",
        "--cursor same -o same",
        "--table calls --since 2026-02-01 --until 2026-01-01",
    ],
)
def test_options_that_do_not_go_together_are_refused(options):
    fill(1)
    assert cli("ledger", "export", *options.split()).exit_code == 2
