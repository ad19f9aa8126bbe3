"""The embedded store: journals as files, and the rest in SQLite."""
