#include "profile/hooks/greenlets.h"

#include "profile/engine/events.h"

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
        track_caches_expire(state); /* each thread then comes to greenlets_watch */
        world_start();
    }
    else if (is_greenlet_package(code)) {
        thread->greenlet_looks_left = IMPORT_EVENTS;
        world_stop();
        track_caches_expire(state);
        world_start();
    }
    Py_XDECREF(module);
    PyErr_Clear();
}

static bool
names_a_call(const char *name)
{
    return strcmp(name, "switch") == 0 || strcmp(name, "getcurrent") == 0;
}

/* These switch from compiled code, which sends no event. */
static bool
names_a_framework(const char *name)
{
    return strcmp(name, "gevent") == 0 || strcmp(name, "get_hub") == 0;
}

static bool
suggests_greenlets(PyObject *callee, bool builtins_are_seen)
{
    if (PyCFunction_Check(callee) || Py_IS_TYPE(callee, &PyMethodDescr_Type)) {
        return names_a_call(builtin_key(callee)->ml_name);
    }
    PyObject *names = PyCode_Check(callee) ? ((PyCodeObject *)callee)->co_names : NULL;
    for (Py_ssize_t i = 0; names != NULL && i < PyTuple_GET_SIZE(names); i++) {
        PyObject *item = PyTuple_GET_ITEM(names, i);
        const char *name = PyUnicode_IS_ASCII(item) ? PyUnicode_DATA(item) : "";
        if (names_a_framework(name) || (!builtins_are_seen && names_a_call(name))) {
            return true;
        }
    }
    return false;
}

void
greenlets_notice_use(Thread *thread, PyObject *callee)
{
    bool builtins_are_seen = thread->track != NULL && thread->track->builtins;
    if (!greenlets_may_watch(thread) && suggests_greenlets(callee, builtins_are_seen)) {
        thread->uses_greenlets = true;
        greenlets_watch(thread);
    }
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

/* The tracer itself, unless it is ours: then the one that it stands in front of. Borrowed. */
static PyObject *
without_ours(const State *state, PyObject *tracer)
{
    if (!PyCFunction_Check(tracer) || builtin_key(tracer) != &tracer_definition) {
        return tracer;
    }
    PyObject *self = PyCFunction_GET_SELF(tracer);
    bool ours = PyTuple_GET_ITEM(self, TRACER_MODULE) == state->module;
    return ours ? PyTuple_GET_ITEM(self, TRACER_PREVIOUS) : tracer;
}

static PyObject *
set_tracer(const State *state, PyObject *tracer)
{
    return PyObject_CallMethod(state->greenlet, "settrace", "(O)", tracer);
}

void
greenlets_watch(Thread *thread)
{
    State *state = thread->state;
    if (thread->greenlet_looks_left > 0) {
        thread->greenlet_looks_left = state->greenlet ? 0 : thread->greenlet_looks_left - 1;
        greenlets_look(thread, NULL);
    }
    if (state->greenlet == NULL || thread->greenlet_tracer != NULL || thread->exited ||
        !greenlets_may_watch(thread)) {
        return;
    }
    PyObject *previous = PyObject_CallMethod(state->greenlet, "gettrace", NULL);
    PyObject *self =
        previous ? PyTuple_Pack(2, state->module, without_ours(state, previous)) : NULL;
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
    if (tracer != NULL && without_ours(state, tracer) != tracer) {
        Py_XDECREF(set_tracer(state, without_ours(state, tracer)));
    }
    Py_XDECREF(tracer);
    PyErr_Clear();
}
