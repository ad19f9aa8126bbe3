"""What outlives a run: the `Store` protocol, the journal's rows, and the two stores. docs/state.md has the formats."""

from governed.runtime.state.choosing import open_store
from governed.runtime.state.rows import Header, Row, decode_row, encode_row
from governed.runtime.state.store import Journal, Store, Turn

__all__ = ["Header", "Journal", "Row", "Store", "Turn", "decode_row", "encode_row", "open_store"]
