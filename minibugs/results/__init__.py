"""Summaries, writers and plots."""
