/* getstats(): the recorded figures as cProfile's list of entries. */
#pragma once

#include "profile/engine/state.h"

/* Makes profiler_entry and profiler_subentry, unless they exist. It is put off until they are first
 * needed, because it imports `collections`. */
int stats_ensure_types(State *state);

PyObject *stats_entries(Profiler *profiler);
