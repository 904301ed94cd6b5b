"""Differential equations, integrals and roots as machine code, with their derivatives."""
