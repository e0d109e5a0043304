/* Signal handlers in C, for what one in Python cannot do: raising a flag without interrupting, and
 * making sure that a fatal signal still ends the process. */
#pragma once

#include "compat/compat.h"

extern PyMethodDef signal_functions[];
