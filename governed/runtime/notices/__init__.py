"""Telling people elsewhere. `receivers` are the places, and `notifier` takes each notice there from the outbox.

To tell of something new, give a `Notice` to `Notifier.post`, as `ledger_alarm` does to `post_soon`.
"""
