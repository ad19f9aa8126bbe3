"""Whether a change may pass: the trust file, its ceiling, and signed reviews."""
