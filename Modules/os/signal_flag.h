/* A signal that only raises a flag, for any thread to look at. A handler written in Python would
 * wait for the main thread, and make its system calls fail with EINTR. */
#pragma once

#include "compat/compat.h"

/* Handles that signal until another handler is installed. Python's signal module is not told. */
PyObject *flag_signal(PyObject *module, PyObject *number);

/* Whether the signal has come since the last call. */
PyObject *take_signal_flag(PyObject *module, PyObject *unused);
