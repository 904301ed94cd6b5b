"""Discrete Bayes nets: their files and cases, their lowering to a BUGS model, and their reports."""
