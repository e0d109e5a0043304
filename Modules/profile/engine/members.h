/* The contexts that a profiler follows, and the time that they spend waiting. See contexts.h. */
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
    Thread thread;     /* `next` leads to the profiler's other members */
    PyObject *context; /* owned: a weak reference */
    bool is_enabler, is_for_callbacks;
    bool name_is_final; /* see rename_member */

    TaskPhase phase;
    OpenCall *waiters; /* where it last suspended, outermost first; the names are owned */
    size_t waiter_count;
    size_t reopened; /* how many of those are open under <await> */
    bool is_waiting, wait_is_counted;
} Member;

void member_free(Member *member); /* may run any code */

/* These three are for the member that is being delivered to. */
void member_before_event(Member *member, Moment moment, PyObject *code);
void member_after_event(Member *member);
void member_leaves_thread(Member *member); /* with its calls still open, as a greenlet does */
