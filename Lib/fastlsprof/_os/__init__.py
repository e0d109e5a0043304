"""The system: files, terminals, threads, forks and exits, imports, ELF files, other processes."""
