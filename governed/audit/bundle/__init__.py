"""One zip file with all the evidence for a period. docs/ledger-format.md gives its layout.

`extent` works out which entries it needs, `packing` writes it, and `unpacking` reads it in place of folders, by its
`contents`. `verify_ledger.py` goes into each bundle as a program of its own, and imports nothing of Governed.
"""
