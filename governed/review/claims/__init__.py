"""Claims: sentences about every run that some agents could make, and the worst case that needs no claim.

`claims_file` reads them, and `proving` answers each. It looks at every `Reach` (`reaches`), which is one way to a tool.
`bounds` and `exposure` hold the proofs, which `worst_case` shares. Where a proof fails, `planning` and `overspending`
look for calls that break the claim. Those count only once `rehearsal` has taken them through `decide` in order.
"""
