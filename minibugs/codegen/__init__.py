"""Computed nodes and sums over plates to vectorised loops, with their gradients."""
