"""A model's log density as machine code, on unconstrained coordinates."""
