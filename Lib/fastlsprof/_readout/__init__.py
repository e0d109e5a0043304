"""Turning the columns that the C recorders give into the model, ProfileData."""
