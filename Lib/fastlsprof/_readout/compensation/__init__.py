"""compensate=True: measuring what recording costs, and taking that out of the times."""
