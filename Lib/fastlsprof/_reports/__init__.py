"""Reports: they read what was recorded, and change nothing."""
