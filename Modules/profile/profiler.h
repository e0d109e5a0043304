/* The Profiler type: arguments in, results out. The work is in control.c and stats.c. */
#ifndef FASTLSPROF_PROFILER_H
#define FASTLSPROF_PROFILER_H

#include "../compat.h"

extern PyType_Spec profiler_spec;

#endif
