#include "os/lingering.h"

#include "os/clock.h"

#ifdef __linux__
#include <sys/syscall.h>
#include <unistd.h>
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

PyObject *
thread_lingers(PyObject *Py_UNUSED(module), PyObject *native_id)
{
    unsigned long number;
    return PyArg_Parse(native_id, "k", &number) ? PyBool_FromLong(os_thread_lingers(number)) : NULL;
}
