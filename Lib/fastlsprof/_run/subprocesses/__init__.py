"""--subprocesses: each descendant records itself, and the first process adds them all up.

`children` is the first process's side, and `child` the side of every other. `spool` carries the
profiles back, and `startup/sitecustomize.py` reaches new interpreters.
"""
