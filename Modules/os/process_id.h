/* The id of this process, which is never 0, and is a new one in the child of a fork. */
#pragma once

#ifdef _WIN32
#include <process.h>
#define current_process_id() _getpid()
#else
#include <unistd.h>
#define current_process_id() ((int)getpid())
#endif
