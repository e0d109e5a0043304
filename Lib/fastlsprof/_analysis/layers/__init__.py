"""Time by layer (who is working) and by phase (on what)."""
