"""The three tables that an auditor counts and samples: calls, approvals and manifests.

`table_rows` defines a row of each, and `gathering` fills them in as the audit reads, keeping them in a `spool`. The
audit's totals, the report, `table_export` and `sampling` all read those same rows.
"""
