/* What the console behind a descriptor can do. */
#pragma once

#include "compat/compat.h"

/* Whether it would print an escape sequence as text, as the classic console of Windows does. */
PyObject *garbles_escapes(PyObject *module, PyObject *descriptor);
