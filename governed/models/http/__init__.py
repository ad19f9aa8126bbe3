"""One request to a provider: its body, its connection, and what its failure means."""
