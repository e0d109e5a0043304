/* The code that the local hook has asked events of, and the two tool ids that it holds for that.
 *
 * The scout hears once of each place where a frame starts or resumes, and disables itself there.
 * The recorder has local events only, on the code that needs them. With one id, disabling the
 * first would silence the second. Nothing here leaves an exception set unless it returns -1. */
#pragma once

#include "profile/hooks/monitoring.h"

#if HAVE_MONITORING
typedef struct {
    Record record;    /* the key is the code, owned */
    PyObject *module; /* owned: the `__name__` of its globals, once the scout has met it */
    int wanted;
    atomic_int events; /* those of the wanted ones that the interpreter sends already */
} MonitoredCode;

#define local_state(state) (&module_state(state)->local)

static inline MonitoredCode *
monitored_find(const State *state, PyObject *code)
{
    return table_find(&local_state(state)->monitored, NULL, code);
}

static inline bool
monitored_has(const State *state, PyObject *code, int events)
{
    const MonitoredCode *monitored = monitored_find(state, code);
    return monitored &&
           (atomic_load_explicit(&monitored->events, memory_order_relaxed) & events) == events;
}

/* Adds events to the code's. With a module, notes that the scout has met it. */
void monitor_code(State *state, PyObject *code, int events, PyObject *module);

/* Returns 1 if the ids are ours, and 0 if other tools leave too few. */
int local_tools_start(State *state);

/* Leaves every code object, and the ids, as if we had never been there. */
int local_tools_stop(State *state);
#endif
