/* A track is what is recorded of one line of execution: a thread, or a task or greenlet on it.
 * This is what all recorders know about those. fastlsprof._readout.tracks gives them their names.
 */
#pragma once

#include "compat/compat.h"

enum {
    /* The tracks after these share one, so that a program that starts threads for ever needs
     * bounded memory. No other has that one's number. */
    SEPARATE_TRACKS = 256,
    OTHER_TRACKS = 0,
    THREAD_NAME_SIZE = 128
};

typedef struct {
    PyObject *sys_modules, *path; /* owned; the way to a thread's name */
} ThreadNamer;

int thread_namer_init(ThreadNamer *namer);

/* What the threading module calls the current thread: a new reference, or NULL, with no exception
 * set, if the thread is not one of that module's, or is starting or ending. May run any code. */
PyObject *thread_name(const ThreadNamer *namer);

typedef uintptr_t Task; /* a task or a greenlet; 0 is the thread itself. Never used twice. */

typedef struct {
    Task task;
    char thread_name[THREAD_NAME_SIZE]; /* UTF-8; empty if it has none */
} Running;

/* What runs on the calling thread, or false if there is no telling now. Runs Python code, hidden
 * from profilers, and never raises. */
bool tracks_ask(Running *running);

/* What the callback `context_name` says: a new reference, or NULL. It is asked in the same way. */
PyObject *tracks_ask_context_name(bool on_enabling_thread);
