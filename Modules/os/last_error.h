/* What a failed call has left for its caller: errno, and on Windows also GetLastError(). */
#pragma once

#include "compat/compat.h"

#ifdef MS_WINDOWS
typedef struct {
    int of_library;
    unsigned long of_system;
} LastError;

LastError last_error_save(void);
void last_error_restore(LastError error);
#else
typedef int LastError;

#define last_error_save() errno
#define last_error_restore(error) ((void)(errno = (error)))
#endif
