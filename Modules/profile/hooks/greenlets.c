/* Receives greenlet switches through greenlet.settrace, once the program has imported greenlet. Any
 * function here may run Python code, and none raises. */
#include "profile/hooks/hooks.h"

#define greenlet_module(state) (module_state(state)->greenlets.module)

/* The first switch can follow the import with nothing new in between. So once the package's own
 * code starts, the thread looks at every event, until it finds the extension or has given up. */
static const int IMPORT_EVENTS = 100000;

/* A tracer's __self__ is a tuple of these. */
enum {
    TRACER_MODULE,
    TRACER_PREVIOUS
};

/* Whether a profiler records the thread, or may record a context on it. */
static bool
is_recorded(const Thread *thread)
{
    return thread_profiler(thread) != NULL || thread->state->in_contexts > 0;
}

static bool
is_greenlet_package(PyObject *code)
{
    if (code == NULL ||
        PyUnicode_CompareWithASCIIString(((PyCodeObject *)code)->co_name, "<module>") != 0) {
        return false;
    }
    const char *file = PyUnicode_AsUTF8(((PyCodeObject *)code)->co_filename);
    return file != NULL &&
           (strstr(file, "greenlet/__init__") || strstr(file, "greenlet\\__init__"));
}

/* Looks for greenlet in sys.modules. This is done only when a thread starts to record or calls a
 * new function, so that the steady state pays nothing. `code` is the new function, or NULL. */
static void
look_for_module(Thread *thread, PyObject *code)
{
    State *state = thread->state;
    GreenletsState *own = &module_state(state)->greenlets;
    if (own->module != NULL || own->sys_modules == NULL) {
        return;
    }
    PyObject *module = dict_item(own->sys_modules, own->name);
    bool found = module != NULL && PyModule_Check(module) &&
                 PyDict_GetItemString(PyModule_GetDict(module), "settrace") != NULL;
    if (found || is_greenlet_package(code)) {
        thread->greenlet_looks_left = found ? 0 : IMPORT_EVENTS;
        world_stop();
        own->module = found && own->module == NULL ? Py_NewRef(module) : own->module;
        track_caches_expire(state); /* each thread then comes to greenlets_watch */
        world_start();
    }
    Py_XDECREF(module);
    PyErr_Clear();
}

/* Goes by the type, because our own scopes have a method named `switch` too. */
static bool
is_a_greenlets_method(PyObject *builtin)
{
    PyObject *self = PyCFunction_Check(builtin) ? PyCFunction_GET_SELF(builtin) : NULL;
    PyTypeObject *type = self ? Py_TYPE(self) : NULL;
    type = Py_IS_TYPE(builtin, &PyMethodDescr_Type) ? PyDescr_TYPE(builtin) : type;
    while (type != NULL && strcmp(type->tp_name, "greenlet.greenlet") != 0) {
        type = type->tp_base;
    }
    return type != NULL;
}

static bool
suggests_greenlets(PyObject *callee, bool builtins_are_seen)
{
    if (PyCFunction_Check(callee) || Py_IS_TYPE(callee, &PyMethodDescr_Type)) {
        return strcmp(builtin_key(callee)->ml_name, "getcurrent") == 0 ||
               is_a_greenlets_method(callee);
    }
    PyObject *names = PyCode_Check(callee) ? ((PyCodeObject *)callee)->co_names : NULL;
    for (Py_ssize_t i = 0; names != NULL && i < PyTuple_GET_SIZE(names); i++) {
        PyObject *item = PyTuple_GET_ITEM(names, i);
        const char *name = PyUnicode_IS_ASCII(item) ? PyUnicode_DATA(item) : "";
        /* gevent switches from compiled code, which sends no event. */
        if (strcmp(name, "gevent") == 0 || strcmp(name, "get_hub") == 0 ||
            (!builtins_are_seen &&
             (strcmp(name, "switch") == 0 || strcmp(name, "getcurrent") == 0))) {
            return true;
        }
    }
    return false;
}

/* Tracing a thread gives it state in greenlet, which on a free-threaded build can crash as that is
 * freed (greenlet 3.5). So there a thread other than the main one is left alone until it uses
 * greenlets. */
static bool
may_watch(const Thread *thread)
{
    return !FREE_THREADED || thread->id == 1 || thread->uses_greenlets;
}

bool
greenlets_want_every_event(const Thread *thread)
{
    return greenlet_module(thread->state) ? thread->greenlet_tracer == NULL && may_watch(thread)
                                          : thread->greenlet_looks_left > 0;
}

void
greenlets_notice_function(Thread *thread, PyObject *callee)
{
    if (PyCode_Check(callee)) {
        look_for_module(thread, callee);
    }
    bool builtins_are_seen = thread->track != NULL && thread->track->builtins;
    if (!may_watch(thread) && suggests_greenlets(callee, builtins_are_seen)) {
        thread->uses_greenlets = true;
        greenlets_watch(thread);
    }
}

static void
record_switch(State *state, PyObject *old, PyObject *new)
{
    bool same_context = state->in_contexts > 0 && contexts_leave_greenlet(state, old);
    DELIVER(to, state, HOOK_BEST,
            to == state || same_context ? event_switch(to, old, new) : (void)0);
}

static int unwatch_if_idle(Thread *thread);

static PyObject *
on_switch(PyObject *self, PyObject *const *args, Py_ssize_t nargs)
{
    Py_INCREF(self);
    State *state = PyModule_GetState(PyTuple_GET_ITEM(self, TRACER_MODULE));
    Thread *thread = thread_acquire(state);
    if (thread != NULL) {
        /* A tracer that we have given up can still be called by one that was put in front of it. */
        bool ours = thread->greenlet_tracer == self;
        if (ours && !is_recorded(thread)) {
            unwatch_if_idle(thread);
        }
        else if (ours && nargs == 2 && PyTuple_Check(args[1]) && PyTuple_GET_SIZE(args[1]) == 2) {
            record_switch(state, PyTuple_GET_ITEM(args[1], 0), PyTuple_GET_ITEM(args[1], 1));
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

/* If the tracer is ours, returns the one that it replaced, or else the tracer itself. Borrowed. */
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
    return PyObject_CallMethod(greenlet_module(state), "settrace", "(O)", tracer);
}

/* Traces the calling thread's switches if it is recorded and the module has been found. */
void
greenlets_watch(Thread *thread)
{
    State *state = thread->state;
    if (thread->greenlet_looks_left > 0) {
        thread->greenlet_looks_left = greenlet_module(state) ? 0 : thread->greenlet_looks_left - 1;
        look_for_module(thread, NULL);
    }
    if (greenlet_module(state) == NULL || thread->greenlet_tracer != NULL ||
        thread->phase == THREAD_EXITED || !may_watch(thread) || !is_recorded(thread)) {
        return;
    }
    PyObject *previous = PyObject_CallMethod(greenlet_module(state), "gettrace", NULL);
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

/* Puts back the trace function that was there before ours. */
static int
unwatch_if_idle(Thread *thread)
{
    const State *state = thread->state;
    if (thread->greenlet_tracer == NULL || greenlet_module(state) == NULL ||
        thread->phase == THREAD_EXITED || is_recorded(thread)) {
        return 0;
    }
    thread->greenlet_tracer = NULL;
    PyObject *tracer = PyObject_CallMethod(greenlet_module(state), "gettrace", NULL);
    if (tracer != NULL && without_ours(state, tracer) != tracer) {
        Py_XDECREF(set_tracer(state, without_ours(state, tracer)));
    }
    Py_XDECREF(tracer);
    PyErr_Clear();
    return 0;
}

static int
init(State *state)
{
    GreenletsState *own = &module_state(state)->greenlets;
    own->sys_modules = Py_NewRef(PyImport_GetModuleDict());
    own->name = PyUnicode_InternFromString("greenlet._greenlet");
    return own->name ? 0 : -1;
}

static void
on_enabled(Profiler *Py_UNUSED(profiler), Thread *thread, bool Py_UNUSED(was_running))
{
    look_for_module(thread, NULL);
    greenlets_watch(thread);
}

const HookOperations greenlets_hook = {
    .objects = {offsetof(ModuleState, greenlets.sys_modules), offsetof(ModuleState, greenlets.name),
                offsetof(ModuleState, greenlets.module)},
    .init = init,
    .on_enabled = on_enabled,
    .trim = unwatch_if_idle,
};
