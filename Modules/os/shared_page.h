#pragma once

#include "compat/compat.h"

/* A memoryview of zeros that stays shared with forks, and lasts as long as the process. */
PyObject *shared_page(PyObject *module, PyObject *unused);
