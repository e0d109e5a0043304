#include "os/signal_flag.h"

#include <signal.h>
#include <stdatomic.h>

/* Signal handlers belong to the process, so this is not module state. */
static atomic_bool raised;

static void
on_signal(int signal_number)
{
#ifdef MS_WINDOWS
    (void)PyOS_setsig(signal_number, on_signal); /* Each signal puts the default back. */
#endif
    raised = true;
}

PyObject *
flag_signal(PyObject *Py_UNUSED(module), PyObject *number)
{
    int signal_number;
    if (!PyArg_Parse(number, "i", &signal_number)) {
        return NULL;
    }
#ifdef MS_WINDOWS
    bool failed = PyOS_setsig(signal_number, on_signal) == SIG_ERR;
#else
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART | SA_ONSTACK};
    (void)sigemptyset(&action.sa_mask);
    bool failed = sigaction(signal_number, &action, NULL) < 0;
#endif
    if (failed) {
        return PyErr_SetFromErrno(PyExc_OSError);
    }
    Py_RETURN_NONE;
}

PyObject *
take_signal_flag(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return PyBool_FromLong(atomic_exchange(&raised, false));
}
