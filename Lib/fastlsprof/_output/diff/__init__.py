"""A comparison of two profiles, as text, Markdown or JSON."""
