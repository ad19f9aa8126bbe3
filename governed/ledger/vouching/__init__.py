"""Having someone other than the operator vouch for a ledger: a witness, or a timestamp authority.

The operator's `couriers` take checkpoints to them, by `witness_client` and `timestamps`, and keep the answers as
`vouchers`. `cosigning` is our own witness, and `witness_list` what it has seen. The auditor's side is `vouched`.
"""
