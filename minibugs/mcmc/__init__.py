"""Markov chain Monte Carlo: plans, their updates, chains, and the policy that steers a run."""
