"""The phases of a run: starting, warming up, drawing.

Each is a generator that pauses after every few seconds of work, so that the caller can save the
fit there. Every choice rests on the draws and on counts of operations, so a seed decides the
result. Only the time limit looks at the clock.
"""
