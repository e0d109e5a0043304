"""The one model: what recorders and readers make, analyses map, and outputs read."""
