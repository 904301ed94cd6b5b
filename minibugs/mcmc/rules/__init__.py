"""The planner's rules. Each rewrites a draft's target, or gives some of its unknowns an update."""
