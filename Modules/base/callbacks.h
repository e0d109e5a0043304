/* The way from C to the package's Python code, which hands each function in as it is imported.
 * fastlsprof._recorders.callbacks lists them. Each interpreter has its own. */
#pragma once

#include "compat/compat.h"

PyObject *callback_set(PyObject *module, PyObject *function);

/* A new reference to the function of that name. Raises ImportError if there is none. */
PyObject *callback_get(const char *name);

/* Calls it, hidden from every profiler. The format is Py_BuildValue's, for a tuple. */
PyObject *callback_call(const char *name, const char *format, ...);
