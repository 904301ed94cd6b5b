"""JAGS batch scripts: reading their commands, and chains that obey them."""
