/* The Profiler type: arguments in, results out. The work is in control.c and stats.c. */
#pragma once

#include "compat/compat.h"

extern PyType_Spec profiler_spec;
