"""State that replicas share, in PostgreSQL. It needs the `postgres` extra, and is loaded only for such a URL."""
