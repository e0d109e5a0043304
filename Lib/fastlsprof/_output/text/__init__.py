"""The views: profiles as text."""
