"""The planner, one file for each kind of update, and the driver of chains."""
