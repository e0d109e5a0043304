#include "os/last_error.h"

#ifdef MS_WINDOWS
#include <windows.h>

LastError
last_error_save(void)
{
    DWORD of_system = GetLastError();
    return (LastError){errno, of_system};
}

void
last_error_restore(LastError error)
{
    errno = error.of_library;
    SetLastError(error.of_system);
}
#endif
