"""The auditor's work, from ledgers alone: no network, and none of the operator's code.

`entry_stream` reads entries as records. `auditing` decides each call again: `recorded_runs` and `attempts` follow the
runs, `call_checks` judges a call's entries, and `reviewed` the manifests. On the way it fills in the `populations`,
from which `report` writes one HTML file. `bundle` packs a period's evidence, and opens it. `queries` filters entries,
and `export`, `ocsf` and `following` write them out. `suggesting` drafts a policy from what was used.
"""

from typing import TYPE_CHECKING

from governed.lazy import lazily

if TYPE_CHECKING:
    from governed.audit.auditing import Audit, audit
else:
    __getattr__ = lazily(__name__, {"auditing": ("Audit", "audit")})  # `verify` needs only `bundle.unpacking`

__all__ = ["Audit", "audit"]
