"""Profile, Sampler and Scopes: the Python halves of the recorders."""
