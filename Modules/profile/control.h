/* Starting, stopping and resetting profilers. Those that return int give -1 with an exception set.
 */
#pragma once

#include "profile/hooks/hooks.h"

/* Every hook of this interpreter, the best first, and then NULL. */
extern const HookOperations *const ALL_HOOKS[];

/* Loops over the hooks that have an operation. */
#define FOR_HOOKS_WITH(operation, hook)                                                        \
    for (const HookOperations *const *each = ALL_HOOKS, *hook; (hook = *each) != NULL; each++) \
        if (hook->operation != NULL)

int control_init(State *state);

/* A refused call changes nothing. */
int control_enable(Profiler *profiler, bool subcalls, bool builtins);
int control_disable(Profiler *profiler);
int control_clear(Profiler *profiler);

/* Keeps the data. `timer` may be NULL. */
int control_configure(Profiler *profiler, Options options, PyObject *timer, double timeunit);

/* Tells sys.unraisablehook, once, if calls went unrecorded for lack of memory. */
void control_report_loss(Profiler *profiler);

/* For the end of the interpreter, when no hook is left to remove. */
void control_stop_all(State *state);
