/* Reading the session out. _core.pyi has the form of the result. */
#pragma once

#include "compat/compat.h"

PyObject *scopes_read(PyObject *module, PyObject *stop);
