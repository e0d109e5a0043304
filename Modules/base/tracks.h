/* Finds out which thread, task or greenlet is running, since recorders keep a track for each. */
#pragma once

#include "compat/compat.h"

enum {
    /* Tracks beyond the first SEPARATE_TRACKS are folded into one, numbered OTHER_TRACKS, so that a
     * program that starts threads for ever needs bounded memory. */
    SEPARATE_TRACKS = 256,
    OTHER_TRACKS = 0,
    THREAD_NAME_SIZE = 128
};

typedef struct {
    PyObject *sys_modules, *path; /* owned; `path` has the keys that lead to a name */
} ThreadNamer;

int thread_namer_init(ThreadNamer *namer);

/* What the threading module calls the current thread: a new reference, or NULL, with no exception
 * set, if the thread is not one of that module's, or is starting or exiting. May run any code. */
PyObject *thread_name(const ThreadNamer *namer);

typedef uintptr_t Task; /* a task or a greenlet; 0 is the thread itself. Never used twice. */

typedef struct {
    Task task;
    char thread_name[THREAD_NAME_SIZE]; /* UTF-8; empty if it has none */
} Running;

/* What runs on the calling thread, or false if there is no telling now. Runs Python code, hidden
 * from profilers, and never raises. */
bool tracks_ask(Running *running);

/* A new reference to the current context's name, or NULL. Runs code as tracks_ask does. */
PyObject *tracks_ask_context_name(bool on_enabling_thread);
