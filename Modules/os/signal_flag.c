#include "os/signal_flag.h"

#include <signal.h>
#include <stdatomic.h>

/* Signal handlers belong to the process, so this is not module state. */
static atomic_bool raised;

#ifndef MS_WINDOWS
static void
on_signal(int Py_UNUSED(signal_number))
{
    raised = true;
}
#endif

PyObject *
flag_signal(PyObject *Py_UNUSED(module), PyObject *number)
{
#ifndef MS_WINDOWS /* which has no signal to spare */
    int signal_number;
    if (!PyArg_Parse(number, "i", &signal_number)) {
        return NULL;
    }
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART | SA_ONSTACK};
    (void)sigemptyset(&action.sa_mask);
    if (sigaction(signal_number, &action, NULL) < 0) {
        return PyErr_SetFromErrno(PyExc_OSError);
    }
#endif
    Py_RETURN_NONE;
}

PyObject *
take_signal_flag(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return PyBool_FromLong(atomic_exchange(&raised, false));
}
