/* What sampling another process needs besides the usual. _os/process.py finds the addresses. */
#pragma once

#include "sampler/watch.h"

/* Points a plan at a _Target of _core.pyi. Returns false with an exception. */
bool remote_aim(PyObject *target, Plan *plan);

/* The samples that a thread is due on the CPU clock. Brings its last reading up to date, and the
 * time that it owes: that is kept until the thread is found at work, or it would land on a sleep.
 */
uint64_t remote_cpu_samples(const Plan *plan, unsigned long native_id, Ticks *reading, Ticks *owed);
