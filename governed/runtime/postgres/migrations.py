"""The released import path of the migrations."""

from governed.runtime.state.postgres.migrations import STEPS, migrate

__all__ = ["STEPS", "migrate"]
