"""Telling people elsewhere. `receivers` are the places, and `notifier` takes each notice there from the outbox."""
