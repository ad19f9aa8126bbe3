"""Deciding calls with nothing run and nothing recorded: `explain`, a policy's examples, and replay."""
