"""--subprocesses: each descendant records itself, and the first process adds them all up.

`startup/sitecustomize.py` reaches new interpreters, `follower` sees each process from its start
or fork to its end, `spool` carries the profiles back, and `family` is the first process's side.
"""
