"""Running one tree of runs: `runner` drives each run, and `tree` is what they share."""
