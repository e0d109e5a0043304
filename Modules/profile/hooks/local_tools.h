/* The two sys.monitoring tools of local.c, and the code on which they have asked for events.
 *
 * The discovery tool gets one global event from each place where a frame starts or resumes, and
 * disables itself there. The event tool has local events, on the code that needs them. With a
 * single id, disabling the global event would silence the local one. Only a result of -1 sets an
 * exception. */
#pragma once

#include "profile/hooks/monitoring.h"

#if HAVE_MONITORING
#define local_state(state) (&module_state(state)->local)

/* The tags in LocalState.codes, whose subjects are code objects. */
typedef enum {
    CODE_DISCOVERED, /* the value is the `__name__` of its globals; the number counts discoveries */
    CODE_MONITORED,  /* the number has the local events that the interpreter sends already */
    CODE_LOOP        /* plus the offset of a jump back within one line; the number is that line */
} CodeTag;

static inline const void *
code_tag(size_t tag)
{
    return (const void *)tag; /* NOLINT(performance-no-int-to-ptr) */
}

static inline WeakItem *
code_item(const State *state, size_t tag, PyObject *code)
{
    return weak_map_find(&local_state(state)->codes, code_tag(tag), code);
}

/* Adds an item if there is none and the tools are running. Lack of memory counts as lost calls. */
void code_item_add(State *state, size_t tag, PyObject *code, PyObject *value, size_t number);

static inline bool
monitored_has(const State *state, PyObject *code, int events)
{
    const WeakItem *item = code_item(state, CODE_MONITORED, code);
    return item &&
           ((int)atomic_load_explicit(&item->number, memory_order_relaxed) & events) == events;
}

/* Asks for more events from the code. */
void monitor_code(State *state, PyObject *code, int events);

/* Returns 1 if the ids are ours, and 0 if other tools leave too few. */
int local_tools_start(State *state);

/* Leaves every code object, and the ids, as if we had never been there. */
int local_tools_stop(State *state);
#endif
