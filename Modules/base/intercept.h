/* Calling Python code unseen by profilers, and wrapping builtins so that they do. */
#pragma once

#include "compat/compat.h"

/* call_unseen(function, *arguments): a call that is hidden from every profiler and tracer. */
PyObject *call_unseen(PyObject *module, PyObject *const *args, Py_ssize_t count);

/* intercept(builtin, before): a builtin of the same name that first calls `before`, unseen, with
 * its arguments. What that returns, unless None, is called unseen once `builtin` is over. */
PyObject *intercept(PyObject *module, PyObject *args);
