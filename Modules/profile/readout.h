/* Copies a profiler's tracks and timeline into columns for Python. _core.pyi has their form. */
#pragma once

#include "profile/engine/state.h"

/* The tables of each track. Calls that are open count as ending now. `spans` gets the timeline. */
PyObject *readout_tracks(Profiler *profiler, bool clear, PyObject **spans);

/* The flat tables of all tracks together, with finished calls only. */
PyObject *readout_finished(Profiler *profiler);
