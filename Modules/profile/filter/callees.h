/* only=...: what the row of an opaque callee is named after.
 *
 * A decorator's wrapper is the same code for all that it wraps, so the row is named after what is
 * wrapped. If that is included code, which has a row of its own, the wrapper keeps its name.
 *
 * Each function returns a new reference to a code object or a label. See filter.h for exceptions.
 */
#pragma once

#include "profile/engine/state.h"

/* For the function that a frame runs. Never NULL. */
PyObject *callee_name_of_frame(Profiler *profiler, PyFrameObject *frame);

/* For a callable that is written in C. NULL or None if it gets no row. */
PyObject *callee_name_of_object(Profiler *profiler, PyObject *callable);

enum {
    MAX_WRAPPERS = 16 /* around a function, such as partial(); they can form a ring */
};
