/* The session is the one recording of scopes in the process. There is only one because native code
 * may enter a scope on any thread, with no interpreter to ask.
 *
 * Locks are taken in this order: the session's, a log's, the registry's. */
#pragma once

#include "scopes/log.h"

typedef enum {
    SESSION_OFF,
    SESSION_COUNTER,
    SESSION_MONOTONIC,
    SESSION_MANUAL
} SessionClock;

extern _Atomic SessionClock session_clock;
extern _Atomic Ticks session_manual_time; /* for tests */

/* The load acquires, because a thread's first scope uses what session_start set up, unlocked. */
static inline bool
session_is_on(void)
{
    return atomic_load_explicit(&session_clock, memory_order_acquire) != SESSION_OFF;
}

static inline Ticks
session_time(SessionClock clock)
{
    return likely(clock == SESSION_COUNTER) ? clock_counter()
           : clock == SESSION_MANUAL        ? session_manual_time
                                            : clock_monotonic();
}

/* The calling thread's log, which lasts as long as the thread. NULL for lack of memory. */
Log *session_log(void);

void session_ask_for_task(Log *log, PyThreadState *tstate);

/* The calling thread's log, set to the task that is running. Needs the GIL.
 *
 * Asking Python for the task is slow. But every switch of asyncio task or greenlet changes the
 * version of the thread's contextvars context, so Python is asked only when that has changed. */
static inline Log *
session_task_log(PyThreadState *tstate)
{
    Log *log = session_log();
    if (likely(log) && unlikely(log->checked_thread != tstate ||
                                log->checked_version != context_version(tstate))) {
        session_ask_for_task(log, tstate);
    }
    return log;
}

/* These do nothing while the session is off. */
void session_enter(Log *log, const ScopeInfo *info);
void session_leave(Log *log, ScopeKey owner);
void session_switch(Log *log, ScopeKey owner, const ScopeInfo *next);

/* Returns false if a session is on already. */
bool session_start(SessionClock clock, size_t max_nodes);

/* The session as session_freeze found it. No log changes until session_thaw. */
typedef struct {
    Log *logs;
    Ticks now;
    double unit;
    bool starved;
} Frozen;

Frozen session_freeze(void);
void session_thaw(void);

/* These functions need the session to be frozen. */
void session_forget(void);
void session_start_over(Ticks now); /* forgets all but the open scopes */
void session_end(void);
