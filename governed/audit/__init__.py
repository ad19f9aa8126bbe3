"""The auditor's work, from ledgers alone: no network, and none of the operator's code.

`entry_stream` reads entries as records. `auditing` decides each call again: `recorded_runs` and `attempts` follow the
runs, `call_checks` judges a call's entries, and `reviewed` the manifests. `queries` filters entries and `export` writes
them out. `suggesting` drafts a policy from what was used, and `report` writes one HTML file.
"""

from governed.audit.auditing import Audit, audit

__all__ = ["Audit", "audit"]
