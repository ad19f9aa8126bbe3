"""The commands that a paused run prints keep its ledger signed and vouched for."""

import shlex

from governed import ToolCall
from tests.audit.kit import support
from tests.kit import LEDGER, cli, write
from tests.ledger.kit import KEY
from tests.ledger.vouchers import WITNESS_KEY, witness

AGENT = support([ToolCall("refund", {"customer": "c-9", "amount": 900})], approvals={})


def test_following_the_printed_commands_leaves_no_entry_unvouched():
    write({"paused_desk.py": f"from {__name__} import AGENT as agent"})
    with witness() as server:
        vouching = f"--witness {server.url} --max-unwitnessed 15m"
        told = cli("run", "paused_desk.py:agent", "Go", "--key", KEY, *vouching.split()).stderr
        commands = [line.strip() for line in told.splitlines() if line.startswith("  governed ")]
        assert len(commands) == 2 and all(each.endswith(vouching) for each in commands), told
        for command in commands:
            done = cli(*shlex.split(command)[1:])
            assert done.exit_code == 0, done.output
    assert cli("ledger", "verify", LEDGER, "--key", f"{KEY}.pub", "--witness-key", WITNESS_KEY).exit_code == 0
