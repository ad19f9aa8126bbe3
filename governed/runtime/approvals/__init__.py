"""Asking people about calls, and taking their answers.

`life` is the table of states, and `cases` the record that goes through them. `broker` changes a stored case from any
process, and `step_recording` puts each step into a ledger. `run_approvals` is a run's side, and `inbox` a person's.
"""
