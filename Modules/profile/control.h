/* Starting, stopping and resetting profilers. An int result is -1 with an exception set. */
#pragma once

#include "profile/hooks/hooks.h"

extern PyType_Spec profiler_spec; /* the Profiler type, in profiler.c */

/* Every hook of this interpreter, the best first, and then NULL. */
extern const HookOperations *const ALL_HOOKS[];

int control_init(State *state);

/* A refused call changes nothing. */
int control_enable(Profiler *profiler, bool subcalls, bool builtins);
int control_disable(Profiler *profiler);
int control_clear(Profiler *profiler);

/* Applies the arguments of __init__, and keeps the data. `timer` and `filter` may be NULL. */
int control_configure(Profiler *profiler, Options options, PyObject *timer, double timeunit,
                      PyObject *filter);

/* Tells sys.unraisablehook, once, if calls went unrecorded: for lack of memory, or because another
 * tool took the frame hook. */
void control_report_loss(Profiler *profiler);

/* Stops every profiler at the interpreter's exit, when no hook is left to remove. */
void control_stop_all(State *state);
