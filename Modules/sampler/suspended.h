/* Taking the stack of a task or a greenlet that is on no thread. */
#pragma once

#include "sampler/walk.h"

/* Both leave the frames in the walk, and return false if it is running, has ended, or changed as it
 * was read. The frames' code objects have yet to be checked. */
bool walk_coroutine(Walk *walk, const MemoryReader *reader, Address coroutine);
bool walk_greenlet(Walk *walk, const MemoryReader *reader, Address frame_field);

/* A greenlet has its newest frame object in a private structure, for as long as it is suspended.
 * This finds how far in, given one that is, and its gr_frame. -1 if it is not there. */
Py_ssize_t greenlet_find_frame(const MemoryReader *reader, PyObject *greenlet, PyObject *frame);

/* Where that is in some other greenlet. */
Address greenlet_frame_field(PyObject *greenlet, Py_ssize_t offset);
