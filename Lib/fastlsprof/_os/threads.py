"""Threads of the operating system, whatever the program has patched."""

import _thread
from importlib.machinery import BuiltinImporter, ModuleSpec
from importlib.util import module_from_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    real_threads = _thread
else:
    # A copy of our own, since gevent and eventlet patch the shared one to start greenlets.
    real_threads = module_from_spec(ModuleSpec(_thread.__name__, BuiltinImporter()))
    BuiltinImporter.exec_module(real_threads)
