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

void event_enter_otherwise(State *state, Hook hook, CalleeKind kind, PyObject *callee);
void event_leave_otherwise(State *state, Hook hook, CalleeKind kind, PyObject *callee, bool raised);

static inline Py_ALWAYS_INLINE void
event_enter(State *state, Hook hook, CalleeKind kind, PyObject *callee)
{
    Track *track = shortcut_plain_track(state, hook);
    if (likely(track)) {
        if (kind == CALLEE_BUILTIN && unlikely(!track->builtins)) {
            return;
        }
        /* Reading the clock waits for earlier loads, but not for a prefetch. */
        const void *key = callee_key(kind, callee);
        table_prefetch(&track->subentries, track->top->function, key);
        Ticks now = clock_counter();
        Subentry *subentry = track_find_plain_call(track, key);
        if (likely(subentry)) {
            track_push(track, subentry, now);
            return;
        }
    }
    event_enter_otherwise(state, hook, kind, callee);
}

/* `raised` matters for Python code only, where it tells a coroutine's end from a yield. */
static inline Py_ALWAYS_INLINE void
event_leave(State *state, Hook hook, CalleeKind kind, PyObject *callee, bool raised)
{
    Track *track = shortcut_plain_track(state, hook);
    if (likely(track && track_top_is(track, callee_key(kind, callee)))) {
        track_pop(track, clock_counter());
    }
    else if (track == NULL || kind == CALLEE_CODE) {
        event_leave_otherwise(state, hook, kind, callee, raised);
    }
}

/* The calling thread has switched from one greenlet to another. */
void event_switch(State *state, const void *from, const void *to);

/* Closes the calls that were open when threads were detached, with one timer reading for each. */
void events_close_abandoned(Profiler *profiler, Thread *caller);

#endif
