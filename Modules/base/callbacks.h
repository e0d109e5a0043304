/* How C calls the package's Python code without importing it. Python registers each function by
 * name with set_callback, separately in each interpreter. */
#pragma once

#include "compat/compat.h"

/* A new reference to the function of that name. Raises ImportError if there is none. */
PyObject *callback_get(const char *name);

/* Calls that function, hidden from every profiler. The format is Py_BuildValue's, for a tuple. */
PyObject *callback_call(const char *name, const char *format, ...);

/* set_callback, and the ways for Python code to have its own calls hidden from profilers. */
extern PyMethodDef callback_functions[];
