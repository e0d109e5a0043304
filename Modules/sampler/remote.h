/* What sampling another process needs besides the usual. _readout/foreign.py finds the addresses.
 */
#pragma once

#include "sampler/watch.h"

/* Points a plan at a _Target of _core.pyi. Returns false with an exception. */
bool remote_aim(PyObject *target, Plan *plan);

extern PyMethodDef remote_functions[];
