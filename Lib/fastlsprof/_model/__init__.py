"""The one model: what recorders and readers make, transforms map, and reports read."""
