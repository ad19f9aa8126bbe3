"""Every size limit, by name. Input past a limit is refused with that name in the message."""

from __future__ import annotations

MIB = 1 << 20

DOCUMENT_BYTES = 4 * MIB
NESTING = 64
DOCUMENT_NODES = 100_000
RULES = 10_000
PATTERN_CHARACTERS = 1_024
PATH_CHARACTERS = 4_096
URL_CHARACTERS = 16_384
NUMBER_DIGITS = 400
MANIFEST_BYTES = 32 * MIB
TOOL_ARGUMENT_BYTES = 8 * MIB
TOOL_RESULT_BYTES = 1 * MIB
LEDGER_LINE_BYTES = 1 * MIB
WITNESS_BYTES = 1 * MIB  # of a request to a witness, and of a reply from one or from a timestamp authority
WITNESS_LIST_BYTES = 64 * MIB
SAMPLE_BYTES = 256 * MIB
BUNDLE_BYTES = 32_768 * MIB  # unpacked
BUNDLE_FILES = 1_000_000
MODEL_REPLY_BYTES = 64 * MIB
MODEL_REPLY_SECONDS = 3_600
IMAGE_BYTES = 20 * MIB
REDIRECTS = 10
SANDBOX_CONNECTIONS = 128
SANDBOX_PROCESSES = 1_024
SANDBOX_SCRATCH_MIB = 4_096
SANDBOX_OUTPUT_BYTES = 64 * MIB
REQUEST_BYTES = 8 * MIB
REQUESTS_A_MINUTE = 600
MCP_LIST_ITEMS = 10_000
COMPARISON_STEPS = 5_000_000
PLAN_STATES = 200_000
CONDITION_CHARACTERS = 4_096
CONDITION_NODES = 2_000
CONDITION_STEPS = 500_000
LOOKUPS = 100
LOCK_SECONDS = 30
SOLVER_TERMS = 3_000
SOLVER_STEPS = 8_000_000
CLAIM_CALLS = 20_000  # in a refutation
CLAIM_SEARCHES = 300  # for one claim
APPROVERS = 20
APPROVAL_SECONDS = 72 * 3_600  # for which an approval stays good after its last answer
KEPT_SECONDS = 7 * 86_400  # for which the state keeps an approval or a served result that has ended


def over(name: str) -> str:
    """The words that end every refusal: "is over the limit NESTING (64)"."""
    return f"is over the limit {name} ({globals()[name]:,})"
