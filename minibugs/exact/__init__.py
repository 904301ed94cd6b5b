"""Closed forms: posteriors, evidence and predictions."""
