"""From an agent's definition to its manifest, and the checks on the way."""
