"""What outlives a run: the `Store` protocol, the journal's rows, and the two stores."""
