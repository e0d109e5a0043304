#include "tasks.h"

void
tasks_ask(Log *log, PyThreadState *tstate)
{
    /* First, because the question may itself pass through a scope. */
    log->checked_thread = tstate;
    log->checked_version = context_version(tstate);

    SavedError pending = error_save();
    PyThreadState_EnterTracing(tstate);
    PyObject *module_name = PyUnicode_FromString("fastlsprof._tasks");
    PyObject *module = module_name ? PyImport_GetModule(module_name) : NULL;
    PyObject *answer = module ? PyObject_CallMethod(module, "identify", NULL) : NULL;
    Py_ssize_t task = 0;
    const char *thread_name = "";
    if (answer != NULL) {
        PyArg_ParseTuple(answer, "ny", &task, &thread_name);
    }
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) {
        PyErr_SetInterrupt(); /* it was meant for the program */
    }
    lock_take(&log->lock);
    log_set_task(log, (Task)task);
    if (thread_name[0] != '\0') {
        strncpy(log->thread_name, thread_name, THREAD_NAME_SIZE - 1);
    }
    lock_give(&log->lock);
    Py_XDECREF(answer);
    Py_XDECREF(module);
    Py_XDECREF(module_name);
    PyThreadState_LeaveTracing(tstate);
    error_restore(pending);
}
