#include "base/tracks.h"

#include "base/callbacks.h"

int
thread_namer_init(ThreadNamer *namer)
{
    namer->sys_modules = Py_NewRef(PyImport_GetModuleDict());
    namer->path = Py_BuildValue("(ssss)", "threading", "_active", "_name", "_main_thread");
    return namer->path ? 0 : -1;
}

/* Gives up `dict` and returns a new reference to its item, or NULL. */
static PyObject *
step(PyObject *dict, PyObject *key)
{
    PyObject *item = dict && key && PyDict_Check(dict) ? dict_item(dict, key) : NULL;
    Py_XDECREF(dict);
    return item;
}

static PyObject *
attributes(PyObject *object)
{
    PyObject *dict = object ? PyObject_GenericGetDict(object, NULL) : NULL;
    Py_XDECREF(object);
    return dict;
}

/* Avoids threading.current_thread(), which would import the module and register foreign threads. */
PyObject *
thread_name(const ThreadNamer *namer)
{
    PyObject *path = namer->path;
    PyObject *module = step(Py_XNewRef(namer->sys_modules), PyTuple_GET_ITEM(path, 0));
    PyObject *globals = attributes(module);
    PyObject *active = step(Py_XNewRef(globals), PyTuple_GET_ITEM(path, 1));
    PyObject *ident = active ? PyLong_FromUnsignedLong(PyThread_get_thread_ident()) : NULL;
    PyObject *thread = step(active, ident);
    /* gevent lists the main thread under the address of its greenlet. */
    if (thread == NULL && !PyErr_Occurred() && PyThreadState_GetID(PyThreadState_Get()) == 1) {
        thread = step(Py_XNewRef(globals), PyTuple_GET_ITEM(path, 3));
    }
    PyObject *name = step(attributes(thread), PyTuple_GET_ITEM(path, 2));
    Py_XDECREF(globals);
    Py_XDECREF(ident);
    if (name == NULL || !PyUnicode_CheckExact(name)) {
        Py_CLEAR(name);
        PyErr_Clear();
    }
    return name;
}

/* An exception that a signal handler raised inside one of our callbacks. It was meant for the
 * program, which gets it at its next instruction. */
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
    /* Other threads have no signal handlers, so this was an asynchronous exception: resend it. */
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

/* Whether the pending exception came from outside the callback. The types ruled out here are how
 * the callback itself can fail: on a full stack, at shutdown, or on a mock of a task library. */
static bool
was_interrupted(void)
{
    return PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_RecursionError) &&
           !PyErr_ExceptionMatches(PyExc_MemoryError) &&
           !PyErr_ExceptionMatches(PyExc_ImportError) &&
           !PyErr_ExceptionMatches(PyExc_AttributeError) &&
           !PyErr_ExceptionMatches(PyExc_TypeError);
}

static bool
ask(Running *running)
{
    unsigned long long thread_id = PyThreadState_GetID(PyThreadState_Get());
    PyObject *answer = callback_call("running", "(K)", thread_id);
    Py_ssize_t task;
    const char *name;
    bool answered = answer != NULL && PyArg_ParseTuple(answer, "ny", &task, &name);
    if (answered) {
        *running = (Running){.task = (Task)task};
        strncpy(running->thread_name, name, THREAD_NAME_SIZE - 1);
    }
    Py_XDECREF(answer);
    return answered;
}

bool
tracks_ask(Running *running)
{
    SavedError pending = error_save();
    bool answered = ask(running);
    if (was_interrupted()) {
        SavedError interruption = error_save();
        answered = ask(running);
        PyErr_Clear();
        raise_later(interruption);
    }
    error_restore(pending);
    return answered;
}

PyObject *
tracks_ask_context_name(bool on_enabling_thread)
{
    PyObject *name = callback_call("context_name", "(i)", on_enabling_thread);
    if (was_interrupted()) {
        SavedError interruption = error_save();
        name = callback_call("context_name", "(i)", on_enabling_thread);
        if (name != NULL) {
            raise_later(interruption);
        }
        else { /* an error that comes again is the callback's own */
            error_restore(interruption);
        }
    }
    PyErr_Clear();
    return name;
}
