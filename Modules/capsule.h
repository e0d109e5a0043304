/* The other end of Lib/fastlsprof/include/fastlsprof.h. */
#pragma once

#include "compat/compat.h"

PyObject *capsule_new(void);
