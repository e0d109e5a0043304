/* context=True: recording what runs in one contextvars context, and in the copies made of it.
 *
 * The engine sees each such context as a Thread with a track of its own: a context thread. Context
 * threads belong to a second State, the context state, so that an event can go to the real thread's
 * profiler and then to the context's. Any function here may run Python code. */
#pragma once

#include "profile/context/context_thread.h"

/* An event on its way to the profilers that receive it. */
typedef struct {
    State *state;           /* where to record the event now; NULL once the delivery is over */
    Profiler *profiler;     /* owned: the context's, or NULL while it is the real thread's turn */
    Thread *thread, *outer; /* the context thread, and the one that was selected before it */
} Delivery;

void delivery_next(Delivery *delivery, Hook hook, Moment moment, PyObject *code);

/* Runs its body with `to.state` set to the main state, and again with the context state if a
 * profiler follows the current context through `hook`. An exception that the body leaves set
 * cancels the second turn. The body must not jump out of the loop. */
#define FOR_THREAD_AND_CONTEXT(to, main_state, hook, moment, code)  \
    for (Delivery to = {.state = (main_state)}; (to).state != NULL; \
         delivery_next(&(to), hook, moment, code))

int contexts_init(State *state, const Upcalls *upcalls);
void contexts_free(State *state);

/* Starts a wait for the context of a greenlet that the thread has just left. If the new greenlet
 * has the same context, as SQLAlchemy's have their task's, it does nothing and returns true. */
bool contexts_leave_greenlet(State *state, PyObject *greenlet);

/* Makes the current context lead to a profiler that is about to run, or returns -1. */
int contexts_join(Profiler *profiler);

/* Opens the calls of the coroutines that the current task is in, once the profiler runs. */
void contexts_start(Profiler *profiler);

/* Lets go of a stopped profiler's contexts. Must not come between contexts_join and its start. */
void contexts_release(Profiler *profiler);
