/* Scopes nest within a task, so a mark must first know which task is running.
 *
 * Asking is slow. But every switch of asyncio task or greenlet changes the version of the thread's
 * contextvars context, so it is asked only when that has changed. */
#pragma once

#include "scopes/session.h"

/* Runs Python code, hidden from profilers. Never raises. */
void tasks_ask(Log *log, PyThreadState *tstate);

/* The calling thread's log, set to its current task; NULL for lack of memory. Needs the GIL. */
static inline Log *
tasks_log(PyThreadState *tstate)
{
    Log *log = session_log();
    if (likely(log) && unlikely(log->checked_thread != tstate ||
                                log->checked_version != context_version(tstate))) {
        tasks_ask(log, tstate);
    }
    return log;
}
