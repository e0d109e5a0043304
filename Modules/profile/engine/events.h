/* Enter and leave: all that the hooks have to say.
 *
 * An event takes the first of three paths that can serve it:
 *   plain     event_try_*, inline: a busy call, on the CPU counter, with default options;
 *   known     event_*_otherwise: any call that has been seen before, on the CPU counter;
 *   general   the rest of events.c, which may allocate, and run other code.
 * No event ever raises. */
#pragma once

#include "profile/engine/labels.h"
#include "profile/engine/threads.h"

typedef enum {
    CALLEE_CODE,
    CALLEE_BUILTIN
} CalleeKind;

static inline const void *
callee_key(CalleeKind kind, PyObject *callee)
{
    return kind == CALLEE_BUILTIN ? (const void *)builtin_key(callee) : (const void *)callee;
}

/* For a state whose track cache is fixed. These two return whether they took the event. */

static inline Py_ALWAYS_INLINE bool
event_try_enter(State *state, Hook hook, CalleeKind kind, PyObject *callee)
{
    Track *track = cached_plain_track(state, hook);
    Subentry *subentry = track_find_call_at_once(track, callee_key(kind, callee));
    if (unlikely(subentry == NULL) || (kind == CALLEE_BUILTIN && unlikely(!track->builtins))) {
        return false;
    }
    track_push(track, subentry, kind == CALLEE_BUILTIN ? callee : NULL, clock_counter());
    return true;
}

/* Here a builtin may be any object, because it is only compared. */
static inline Py_ALWAYS_INLINE bool
event_try_leave(State *state, Hook hook, CalleeKind kind, PyObject *callee)
{
    Track *track = cached_plain_track(state, hook);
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
    if (unlikely(!track_cache_is_fixed(state) || !event_try_enter(state, hook, kind, callee))) {
        event_enter_otherwise(state, hook, kind, callee);
    }
}

static inline Py_ALWAYS_INLINE void
event_leave(State *state, Hook hook, CalleeKind kind, PyObject *callee, bool raised)
{
    if (unlikely(!track_cache_is_fixed(state) || !event_try_leave(state, hook, kind, callee))) {
        event_leave_otherwise(state, hook, kind, callee, raised);
    }
}

/* The calling thread has switched from one greenlet to another. */
void event_switch(State *state, const void *from, const void *to);

/* Closes the calls that were open when threads were detached, with one timer reading for each. */
void events_close_abandoned(Profiler *profiler, Thread *caller);
