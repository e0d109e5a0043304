/* Enter and leave: all that the hooks have to say.
 *
 * The inline functions are the steady state: a known call, on the CPU counter, with default
 * options. They allocate nothing, take no lock and call nothing. A tree, or a large profile, takes
 * one call more. Everything else takes the general path in events.c. No event ever raises. */
#ifndef FASTLSPROF_EVENTS_H
#define FASTLSPROF_EVENTS_H

#include "labels.h"
#include "threads.h"

typedef enum {
    CALLEE_CODE,
    CALLEE_BUILTIN
} CalleeKind;

static inline const void *
callee_key(CalleeKind kind, PyObject *callee)
{
    return kind == CALLEE_BUILTIN ? (const void *)builtin_key(callee) : (const void *)callee;
}

/* For a state whose shortcut is fixed. These two return whether they took the event. */

static inline Py_ALWAYS_INLINE bool
event_enter_plainly(State *state, Hook hook, CalleeKind kind, PyObject *callee)
{
    Track *track = shortcut_plain_track(state, hook);
    Subentry *subentry = track_glance(track, callee_key(kind, callee));
    if (unlikely(subentry == NULL) || (kind == CALLEE_BUILTIN && unlikely(!track->builtins))) {
        return false;
    }
    track_push(track, subentry, kind == CALLEE_BUILTIN ? callee : NULL, clock_counter());
    return true;
}

/* Here a builtin may be any object, because it is only compared. */
static inline Py_ALWAYS_INLINE bool
event_leave_plainly(State *state, Hook hook, CalleeKind kind, PyObject *callee)
{
    Track *track = shortcut_plain_track(state, hook);
    bool on_top = kind == CALLEE_CODE ? track_top_is(track, callee) : track->top->builtin == callee;
    if (likely(on_top)) {
        track_pop(track, clock_counter());
    }
    return on_top;
}

/* `raised` matters for Python code only, where it tells a coroutine's end from a yield. */
void event_enter_otherwise(State *state, Hook hook, CalleeKind kind, PyObject *callee);
void event_leave_otherwise(State *state, Hook hook, CalleeKind kind, PyObject *callee, bool raised);

static inline Py_ALWAYS_INLINE void
event_enter(State *state, Hook hook, CalleeKind kind, PyObject *callee)
{
    if (unlikely(!shortcut_is_fixed(state) || !event_enter_plainly(state, hook, kind, callee))) {
        event_enter_otherwise(state, hook, kind, callee);
    }
}

static inline Py_ALWAYS_INLINE void
event_leave(State *state, Hook hook, CalleeKind kind, PyObject *callee, bool raised)
{
    if (unlikely(!shortcut_is_fixed(state) || !event_leave_plainly(state, hook, kind, callee))) {
        event_leave_otherwise(state, hook, kind, callee, raised);
    }
}

/* The calling thread has switched from one greenlet to another. */
void event_switch(State *state, const void *from, const void *to);

/* Closes the calls that were open when threads were detached, with one timer reading for each. */
void events_close_abandoned(Profiler *profiler, Thread *caller);

#endif
