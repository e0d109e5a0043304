/* Making sure that a fatal signal still ends the process while Python code handles it. */
#pragma once

#include "compat/compat.h"

/* Let SIGTERM end the process after that many seconds, even if the handler now installed has not
 * run or finished. Installing another handler undoes this. Not under a seccomp filter that may
 * kill for the timer. */
PyObject *limit_sigterm_delay(PyObject *module, PyObject *seconds);

/* If that countdown has begun, give it this many seconds from now, without interruptions. */
PyObject *restart_sigterm_countdown(PyObject *module, PyObject *seconds);

/* Whether this thread has asked Linux for SIGKILL when the thread that forked it ends. */
PyObject *dies_with_parent(PyObject *module, PyObject *unused);

/* (signal, seconds): ask for that signal instead, which Python must be handling. SIGKILL follows
 * it as SIGTERM does above. */
PyObject *delay_death_with_parent(PyObject *module, PyObject *args);
