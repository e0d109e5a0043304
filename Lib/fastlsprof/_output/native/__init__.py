"""The native file: an ordinary pstats file, followed by a trailer with the whole model."""
