#include "os/console.h"

#ifdef MS_WINDOWS
#include <windows.h>
#endif

PyObject *
garbles_escapes(PyObject *Py_UNUSED(module), PyObject *descriptor)
{
    int number;
    if (!PyArg_Parse(descriptor, "i", &number)) {
        return NULL;
    }
#ifdef MS_WINDOWS
    /* Asking the C runtime for the handle of a closed descriptor would end the process. */
    HANDLE console = GetStdHandle(number == 2 ? STD_ERROR_HANDLE : STD_OUTPUT_HANDLE);
    DWORD mode = 0;
    if (GetConsoleMode(console, &mode) && !(mode & ENABLE_VIRTUAL_TERMINAL_PROCESSING)) {
        Py_RETURN_TRUE;
    }
#endif
    Py_RETURN_FALSE;
}
