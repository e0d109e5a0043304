/* Hears of greenlet switches through greenlet.settrace, once the program has imported greenlet.
 * All of these may run arbitrary code, and none raises. */
#pragma once

#include "profile/engine/state.h"

/* Looks for the module. Called when a thread starts to record and when it calls something new, so
 * that the steady state pays nothing. `code` is the new function, or NULL. */
void greenlets_look(Thread *thread, PyObject *code);

/* Tracing a thread gives it state in greenlet, which on a free-threaded build can crash as that is
 * freed (greenlet 3.5). So there a thread other than the main one is left alone until it uses
 * greenlets. */
static inline bool
greenlets_may_watch(const Thread *thread)
{
    return !FREE_THREADED || thread->id == 1 || thread->uses_greenlets;
}

/* Starts to watch the thread if `callee`, a code object or a builtin, suggests that it does. */
void greenlets_notice_use(Thread *thread, PyObject *callee);

/* Traces the calling thread's switches if the module has been found. */
void greenlets_watch(Thread *thread);

/* Puts back the trace function that was there before ours. */
void greenlets_unwatch(Thread *thread);
