"""The ledger in `samples/unchecked-paths` was written by a release whose guard missed some marked arguments."""

from pathlib import Path

from governed.audit import audit
from tests.kit import cli

SAMPLE = Path(__file__).with_name("samples") / "unchecked-paths"


def test_an_allowed_call_with_no_fact_for_a_required_marked_argument_is_a_finding():
    assert [each.message.partition(",")[0] for each in audit(SAMPLE).findings] == [
        "aliased always has a filePath",
        "nested always has a job.file",
        "queued always has a jobs.path",
    ]


def test_the_commands_of_the_advisory_find_them():
    assert cli("ledger", "audit", SAMPLE).exit_code == 1
    assert "aliased" in cli("ledger", "export", SAMPLE, "--tool", "aliased", "--verdict", "allow").stdout
