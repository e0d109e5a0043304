#include "greenlets.h"

#include "events.h"

/* The first switch can follow the import with nothing new in between. So once the package's own
 * code starts, the thread looks at every event, until it finds the extension or has given up. */
enum {
    IMPORT_EVENTS = 100000
};

/* A tracer's __self__ is a tuple of these. */
enum {
    TRACER_MODULE,
    TRACER_PREVIOUS
};

static bool
is_greenlet_package(PyObject *code)
{
    if (code == NULL || !PyCode_Check(code) ||
        PyUnicode_CompareWithASCIIString(((PyCodeObject *)code)->co_name, "<module>") != 0) {
        return false;
    }
    const char *file = PyUnicode_AsUTF8(((PyCodeObject *)code)->co_filename);
    return file != NULL &&
           (strstr(file, "greenlet/__init__") || strstr(file, "greenlet\\__init__"));
}

void
greenlets_look(Thread *thread, PyObject *code)
{
    State *state = thread->state;
    if (state->greenlet != NULL || state->sys_modules == NULL) {
        return;
    }
    PyObject *module = dict_item(state->sys_modules, state->greenlet_name);
    if (module != NULL && PyModule_Check(module) &&
        PyDict_GetItemString(PyModule_GetDict(module), "settrace") != NULL) {
        world_stop();
        state->greenlet = state->greenlet ? state->greenlet : Py_NewRef(module);
        shortcuts_expire(state); /* each thread then comes to greenlets_watch */
        world_start();
    }
    else if (is_greenlet_package(code)) {
        thread->greenlet_patience = IMPORT_EVENTS;
        world_stop();
        shortcuts_expire(state);
        world_start();
    }
    Py_XDECREF(module);
    PyErr_Clear();
}

static PyObject *
on_switch(PyObject *self, PyObject *const *args, Py_ssize_t nargs)
{
    Py_INCREF(self);
    State *state = PyModule_GetState(PyTuple_GET_ITEM(self, TRACER_MODULE));
    Thread *thread = thread_acquire(state);
    if (thread != NULL) {
        /* A tracer that we have given up can still be called by one that was put in front of it. */
        bool ours = thread->greenlet_tracer == self;
        if (ours && thread_profiler(thread) == NULL) {
            greenlets_unwatch(thread);
        }
        else if (ours && nargs == 2 && PyTuple_Check(args[1]) && PyTuple_GET_SIZE(args[1]) == 2) {
            event_switch(state, PyTuple_GET_ITEM(args[1], 0), PyTuple_GET_ITEM(args[1], 1));
        }
        thread_release(thread);
    }
    PyObject *previous = PyTuple_GET_ITEM(self, TRACER_PREVIOUS);
    PyObject *result = previous == Py_None
                           ? Py_NewRef(Py_None)
                           : PyObject_Vectorcall(previous, args, (size_t)nargs, NULL);
    Py_DECREF(self);
    return result;
}

static PyMethodDef tracer_definition = {
    "fastlsprof_greenlet_tracer", (PyCFunction)(void (*)(void))on_switch, METH_FASTCALL, NULL};

static PyObject *
set_tracer(const State *state, PyObject *tracer)
{
    return PyObject_CallMethod(state->greenlet, "settrace", "(O)", tracer);
}

void
greenlets_watch(Thread *thread)
{
    State *state = thread->state;
    if (thread->greenlet_patience > 0) {
        thread->greenlet_patience = state->greenlet ? 0 : thread->greenlet_patience - 1;
        greenlets_look(thread, NULL);
    }
    if (state->greenlet == NULL || thread->greenlet_tracer != NULL || thread->exited) {
        return;
    }
    PyObject *previous = PyObject_CallMethod(state->greenlet, "gettrace", NULL);
    PyObject *self = previous ? PyTuple_Pack(2, state->module, previous) : NULL;
    PyObject *tracer = self ? PyCFunction_New(&tracer_definition, self) : NULL;
    PyObject *replaced = tracer ? set_tracer(state, tracer) : NULL;
    thread->greenlet_tracer = replaced ? self : NULL;
    Py_XDECREF(replaced);
    Py_XDECREF(tracer);
    Py_XDECREF(self);
    Py_XDECREF(previous);
    PyErr_Clear();
}

void
greenlets_unwatch(Thread *thread)
{
    const State *state = thread->state;
    if (thread->greenlet_tracer == NULL || state->greenlet == NULL || thread->exited) {
        return;
    }
    thread->greenlet_tracer = NULL;
    PyObject *tracer = PyObject_CallMethod(state->greenlet, "gettrace", NULL);
    if (tracer != NULL && PyCFunction_Check(tracer) && builtin_key(tracer) == &tracer_definition) {
        PyObject *previous = PyTuple_GET_ITEM(PyCFunction_GET_SELF(tracer), TRACER_PREVIOUS);
        Py_XDECREF(set_tracer(state, previous));
    }
    Py_XDECREF(tracer);
    PyErr_Clear();
}
