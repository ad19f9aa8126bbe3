"""The manifest: all that bears on what an agent can do, under one hash.

`spec` has its fields, and `checking` holds a file to them. `manifest` is the public object, and `rulebook` is what the
guard, the gate and the auditor read inside it.
"""

from governed.manifest.manifest import Manifest

__all__ = ["Manifest"]
