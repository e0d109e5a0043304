/* Asking whether a finished thread still exists. It stays in the kernel's count for a moment, even
 * after a join, and Python goes by that count when it warns of a fork() in a process with
 * threads. */
#pragma once

#include "compat/compat.h"

/* Whether the kernel still counts that thread of this process. Only Linux and macOS are asked. */
bool os_thread_lingers(unsigned long native_id);

PyObject *thread_lingers(PyObject *module, PyObject *native_id);
