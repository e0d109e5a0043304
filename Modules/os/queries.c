#include "os/queries.h"

#include "os/clock.h"

#ifdef __linux__
#include <sys/syscall.h>
#include <unistd.h>
#elif defined(MS_WINDOWS)
#include <windows.h>
#endif

bool
os_thread_lingers(unsigned long native_id)
{
#ifdef __linux__
    return syscall(SYS_tgkill, getpid(), native_id, 0) == 0;
#elif defined(__APPLE__)
    return os_thread_cpu_time(native_id) != 0;
#else
    return false;
#endif
}

static PyObject *
thread_lingers(PyObject *Py_UNUSED(module), PyObject *native_id)
{
    unsigned long number;
    return PyArg_Parse(native_id, "k", &number) ? PyBool_FromLong(os_thread_lingers(number)) : NULL;
}

/* Whether the console behind a descriptor would print an escape sequence as text, as the classic
 * console of Windows does. */
static PyObject *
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

PyMethodDef query_functions[] = {
    {"thread_lingers", thread_lingers, METH_O, NULL},
    {"garbles_escapes", garbles_escapes, METH_O, NULL},
    {0},
};
