"""Files, terminals and executables."""
