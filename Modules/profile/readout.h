/* Reading a profiler out. _core.pyi has the form of the results. */
#pragma once

#include "profile/engine/state.h"

/* The tables of each track. Calls that are open count as ending now. `spans` gets the timeline. */
PyObject *readout_tracks(Profiler *profiler, bool clear, PyObject **spans);

/* The flat tables of all tracks together, with finished calls only. */
PyObject *readout_finished(Profiler *profiler);
