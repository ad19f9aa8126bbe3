"""The gate: does a new manifest allow anything that the old one didn't, and may it?

`diff` compares two manifests, with `rules` for each kind of rule and `automata` for patterns. `gate` weighs that
against the trust file, and `render` lays the ruling out. `lint` reads one manifest alone.
Nothing here runs an agent's code.
"""

from governed.review.diff.changes import Change, Comparison, Witness
from governed.review.diff.comparing import compare

__all__ = ["Change", "Comparison", "Witness", "compare"]
