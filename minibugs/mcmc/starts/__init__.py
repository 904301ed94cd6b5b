"""Where chains start: first guesses, their repair, and the search for modes."""
