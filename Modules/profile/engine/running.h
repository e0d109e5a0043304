/* The list of running profilers. A server may have one for each of thousands of requests, so no
 * event, start or stop walks past the profilers of threads. All of these need the world stopped. */
#pragma once

#include "profile/engine/state.h"

/* The list takes a reference to the profiler, which running_remove leaves to its caller. */
void running_add(Profiler *profiler, ProfilerPhase phase);
void running_remove(Profiler *profiler);

/* Sets the events that a profiler receives, whether it is running or about to. */
void running_set_hook(Profiler *profiler, Hook hook, bool receives_builtins);
