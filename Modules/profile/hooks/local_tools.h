/* The two sys.monitoring tools of local.c, and the code on which they have asked for events.
 *
 * The discovery tool gets one global event from each place where a frame starts or resumes, and
 * disables itself there. The event tool has local events, on the code that needs them. With a
 * single id, disabling the global event would silence the local one. Only a result of -1 sets an
 * exception. */
#pragma once

#include "profile/hooks/monitoring.h"

#if HAVE_MONITORING
typedef struct {
    Record record;    /* the key is the code, owned */
    PyObject *module; /* owned: the `__name__` of its globals, once it is discovered */
    int wanted;
    atomic_int events; /* the wanted events that the interpreter sends already */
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

/* Asks for more events from the code. A `module` also records that the code was discovered. */
void monitor_code(State *state, PyObject *code, int events, PyObject *module);

/* Returns 1 if the ids are ours, and 0 if other tools leave too few. */
int local_tools_start(State *state);

/* Leaves every code object, and the ids, as if we had never been there. */
int local_tools_stop(State *state);
#endif
