/* The capsule through which C code that includes Lib/fastlsprof/include/fastlsprof.h calls us. */
#pragma once

#include "compat/compat.h"

PyObject *capsule_new(void);
