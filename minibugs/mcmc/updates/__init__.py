"""The kinds of update. Each leaves the posterior invariant."""
