/* context=True: recording what runs in one contextvars context, and in the copies made of it.
 *
 * To the rest of the engine each such context is a Thread, called a member, with a track of its
 * own. Members belong to a second State, the lane, so that an event can be given to the thread's
 * profiler and then to the context's:
 *
 *     if (contexts_begin(&delivery, ...)) {
 *         the same event, on state->lane;
 *         contexts_end(&delivery);
 *     }
 */
#pragma once

#include "profile/context/context_thread.h"

typedef struct {
    Profiler *profiler; /* owned */
    Thread *thread, *outer;
} Delivery;

int contexts_init(State *state, const Upcalls *upcalls);
void contexts_free(State *state);

/* Whether a profiler follows the current context through this hook. These may run any code. */
bool contexts_begin(Delivery *delivery, State *state, Hook hook, Moment moment, PyObject *code);
void contexts_end(Delivery *delivery);

/* The calling thread has switched from one greenlet to another. */
void contexts_switch(State *state, PyObject *from, PyObject *to);

/* Makes the current context lead to a profiler that is about to run, or returns -1. */
int contexts_join(Profiler *profiler);

/* Once it runs: opens the calls of the coroutines that the current task is in. */
void contexts_start(Profiler *profiler);

/* Once it has stopped: lets go of its contexts. Never between contexts_join and its start. */
void contexts_release(Profiler *profiler);
