"""The public functions, which the commands are thin over."""
