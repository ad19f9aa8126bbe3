"""The released place of `governed.runtime.state.postgres.migrations`."""
