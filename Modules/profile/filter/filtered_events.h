/* only=...: applies the filter to a hook's events before they reach engine/events.h.
 *
 * Included code is recorded as in a full profile. Other code is recorded only where included code
 * calls or resumes it, as an opaque callee: one row for all that runs below it, except included
 * code.
 *
 * As in filter.h, a signal handler's exception may be left set. `frame` is the one that runs the
 * code, or NULL for the current frame, whose object is then made only if it is needed. */
#pragma once

#include "profile/engine/events.h"

/* The profiler, borrowed, that takes this thread's events from the hook, if it has a filter. */
Profiler *filtered_profiler(State *state, Hook hook);

bool filtered_includes(State *state, Hook hook, PyObject *code, PyFrameObject *frame);

/* Excluded code becomes an opaque callee only with `may_get_row`: the hook will report its end. */
void filtered_enter(State *state, Hook hook, PyObject *code, PyFrameObject *frame,
                    bool may_get_row);

/* Returns whether the call that ended was an opaque callee. */
bool filtered_leave(State *state, Hook hook, PyObject *code, PyFrameObject *frame, bool raised);

/* Enters the current frame's call if it is included and the hook has missed its start. */
void filtered_catch_up(State *state, Hook hook, PyObject *code);

/* Enters an opaque callee. Only a leave with the same token, a frame or a callable, ends it. */
void filtered_enter_opaque(State *state, Hook hook, PyObject *name, const void *token);
void filtered_leave_opaque(State *state, Hook hook, PyObject *callable);
