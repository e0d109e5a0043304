/* The other end of Lib/fastlsprof/include/fastlsprof.h. */
#ifndef FASTLSPROF_CAPSULE_H
#define FASTLSPROF_CAPSULE_H

#include "compat.h"

PyObject *capsule_new(void);

#endif
