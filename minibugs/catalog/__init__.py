"""What the language offers: distributions, functions and conjugate pairs, one entry each."""
