#pragma once

#include "compat/compat.h"

/* Let SIGTERM end the process after that many seconds, even if the handler now installed has not
 * run or finished. Installing another handler undoes this. */
PyObject *limit_sigterm_delay(PyObject *module, PyObject *seconds);
