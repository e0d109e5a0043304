/* Questions for the system that Python's own modules cannot ask. */
#pragma once

#include "compat/compat.h"

/* Whether the kernel still counts that thread of this process. Only Linux and macOS are asked.
 * A finished thread stays in the count for a moment, even after a join, and Python goes by that
 * count when it warns of a fork() in a process with threads. */
bool os_thread_lingers(unsigned long native_id);

extern PyMethodDef query_functions[];
