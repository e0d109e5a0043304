#pragma once

#include "compat/compat.h"

/* call_unseen(function, *arguments): a call that no profiler or tracer hears of. */
PyObject *call_unseen(PyObject *module, PyObject *const *args, Py_ssize_t count);

/* intercept(builtin, before): a builtin of the same name that first calls `before`, unseen, with
 * its arguments. What that returns, unless None, is called unseen once `builtin` is over. */
PyObject *intercept(PyObject *module, PyObject *args);
