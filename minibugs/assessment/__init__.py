"""What is asked of a fit after its run: predictions, checks, criteria and the evidence."""
