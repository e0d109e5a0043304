#include "scopes/tasks.h"

/* A signal handler may run, and raise, while the question is asked. That was meant for the program,
 * which gets it at its next instruction. */
typedef struct {
    SavedError error;
    unsigned long thread;
} Interruption;

static int
deliver(void *argument)
{
    Interruption interruption = *(Interruption *)argument;
    free(argument);
    error_restore(interruption.error);
    if (interruption.thread == PyThread_get_thread_ident()) {
        return -1;
    }
    /* Only the main thread has handlers, so this one was sent as a class, and goes back as one. */
    PyObject *type = Py_NewRef(PyErr_Occurred());
    PyErr_Clear();
    PyThreadState_SetAsyncExc(interruption.thread, type);
    Py_DECREF(type);
    return 0;
}

static void
raise_later(SavedError error)
{
    Interruption *interruption = malloc(sizeof *interruption);
    if (interruption != NULL && PyInterpreterState_Get() == PyInterpreterState_Main()) {
        *interruption = (Interruption){error, PyThread_get_thread_ident()};
        if (Py_AddPendingCall(deliver, interruption) == 0) {
            return;
        }
    }
    free(interruption);
    error_restore(error);
    PyErr_WriteUnraisable(NULL);
}

/* These are how the question itself can fail: a full stack, or a stand-in for a task library. */
static bool
was_interrupted(void)
{
    return PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_RecursionError) &&
           !PyErr_ExceptionMatches(PyExc_MemoryError) &&
           !PyErr_ExceptionMatches(PyExc_AttributeError) &&
           !PyErr_ExceptionMatches(PyExc_TypeError);
}

/* On failure the log keeps its task, and the next mark asks again. */
static void
ask(Log *log, PyThreadState *tstate)
{
    /* First, because the question may itself pass through a scope. */
    log->checked_thread = tstate;
    log->checked_version = context_version(tstate);

    PyObject *module_name = PyUnicode_FromString("fastlsprof._tasks");
    PyObject *module = module_name ? PyImport_GetModule(module_name) : NULL;
    PyObject *answer = module ? PyObject_CallMethod(module, "identify", NULL) : NULL;
    Py_ssize_t task = 0;
    const char *thread_name = "";
    if (answer != NULL) {
        PyArg_ParseTuple(answer, "ny", &task, &thread_name);
    }
    if (PyErr_Occurred()) {
        log->checked_thread = NULL;
    }
    else {
        lock_take(&log->lock);
        log_set_task(log, (Task)task);
        if (thread_name[0] != '\0') {
            strncpy(log->thread_name, thread_name, THREAD_NAME_SIZE - 1);
        }
        lock_give(&log->lock);
    }
    Py_XDECREF(answer);
    Py_XDECREF(module);
    Py_XDECREF(module_name);
}

void
tasks_ask(Log *log, PyThreadState *tstate)
{
    SavedError pending = error_save();
    PyThreadState_EnterTracing(tstate);
    ask(log, tstate);
    if (was_interrupted()) {
        SavedError interruption = error_save();
        ask(log, tstate);
        PyErr_Clear();
        raise_later(interruption);
    }
    PyErr_Clear();
    PyThreadState_LeaveTracing(tstate);
    error_restore(pending);
}
