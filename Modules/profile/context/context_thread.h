/* A context thread: one context that a profiler follows, and the time that its task waits. */
#pragma once

#include "profile/engine/events.h"

/* What an event means for a task that may be suspending or resuming. */
typedef enum {
    MOMENT_OTHER,
    MOMENT_ENTER,
    MOMENT_LEAVE /* by a return or a yield */
} Moment;

typedef enum {
    TASK_RUNNING,
    TASK_UNWINDING, /* its coroutines are yielding, one after another */
    TASK_SUSPENDED
} TaskPhase;

typedef struct {
    Thread base;       /* `next` leads to the profiler's other context threads */
    PyObject *context; /* owned: a weak reference */
    const void *key;   /* the context's address, under which the profiler finds this thread */
    bool is_enabler;
    bool name_is_final; /* see rename_thread in contexts.c */

    TaskPhase phase;
    OpenCall *waiters; /* the calls it last suspended in, outermost first; names owned */
    size_t waiter_count;
    size_t reopened; /* how many of the waiters are open under <await> */
    bool is_waiting, wait_is_counted;
} ContextThread;

void context_thread_free(ContextThread *self); /* may run any code */

/* The next three functions need the context thread to be selected: see threads_select. */
void context_thread_before_event(ContextThread *self, Moment moment, PyObject *code);
void context_thread_wait_if_unwound(ContextThread *self); /* unless it is TASK_RUNNING */
void context_thread_park(ContextThread *self);            /* its greenlet is switched out */
