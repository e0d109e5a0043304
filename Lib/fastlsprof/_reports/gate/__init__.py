"""Rules on how much a profile may grow, and the reasons why one is broken."""
