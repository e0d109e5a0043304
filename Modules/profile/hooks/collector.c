/* gc=True: records garbage collections, which gc.callbacks reports. */
#include "profile/hooks/hooks.h"

#define own_state(state) (&module_state(state)->collector)

static void
record(State *state, bool starting)
{
    Thread *thread = thread_acquire(state);
    const Profiler *profiler = thread ? thread_profiler(thread) : NULL;
    PyObject *label = own_state(state)->label;
    if (profiler != NULL && profiler->options.gc && label != NULL) {
        if (starting) {
            event_enter_otherwise(state, profiler->hook, CALLEE_OPAQUE, label);
        }
        else {
            event_leave_otherwise(state, profiler->hook, CALLEE_OPAQUE, label, false);
        }
    }
    if (thread != NULL) {
        thread_release(thread);
    }
}

static PyObject *
on_collection(PyObject *module, PyObject *const *args, Py_ssize_t nargs)
{
    State *state = PyModule_GetState(module);
    PyThreadState *tstate = PyThreadState_Get();
    if (nargs < 1 || !PyUnicode_Check(args[0]) || thread_state_is_tracing(tstate)) {
        Py_RETURN_NONE; /* an event may be half done */
    }
    PyThreadState_EnterTracing(tstate);
    bool starting = PyUnicode_CompareWithASCIIString(args[0], "start") == 0;
    DELIVER(to, state, HOOK_BEST, record(to, starting));
    PyThreadState_LeaveTracing(tstate);
    Py_RETURN_NONE;
}

static PyMethodDef callback_definition = {
    "fastlsprof_gc_callback", (PyCFunction)(void (*)(void))on_collection, METH_FASTCALL, NULL};

static Py_ssize_t
place_of_callback(const CollectorState *own)
{
    Py_ssize_t place = -1;
    Py_BEGIN_CRITICAL_SECTION(own->callbacks);
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(own->callbacks); i++) {
        place = PyList_GET_ITEM(own->callbacks, i) == own->callback ? i : place;
    }
    Py_END_CRITICAL_SECTION();
    return place;
}

static int
prepare(State *state)
{
    CollectorState *own = own_state(state);
    Py_XSETREF(own->label, PyUnicode_FromString("<garbage collection>"));
    Py_XSETREF(own->callback,
               own->label ? PyCFunction_New(&callback_definition, state->module) : NULL);
    PyObject *gc = own->callback ? PyImport_ImportModule("gc") : NULL;
    own->callbacks = gc ? PyObject_GetAttrString(gc, "callbacks") : NULL;
    Py_XDECREF(gc);
    if (own->callbacks != NULL && !PyList_Check(own->callbacks)) {
        Py_CLEAR(own->callbacks);
        PyErr_SetString(PyExc_TypeError, "gc.callbacks is not a list");
    }
    return own->callbacks ? 0 : -1;
}

/* This hook works beside the one that reports calls, so it never returns 1. */
static int
install(Profiler *profiler, Thread *Py_UNUSED(thread), Options *options)
{
    CollectorState *own = own_state(profiler->state);
    if (!options->gc) {
        return 0;
    }
    if (own->callbacks == NULL && prepare(profiler->state) < 0) {
        return -1;
    }
    return place_of_callback(own) < 0 ? PyList_Append(own->callbacks, own->callback) : 0;
}

static int
trim(Thread *thread)
{
    const CollectorState *own = own_state(thread->state);
    bool unwanted = thread->state->with_gc == 0 && own->callbacks != NULL;
    Py_ssize_t place = unwanted ? place_of_callback(own) : -1;
    return place < 0 ? 0 : PyList_SetSlice(own->callbacks, place, place + 1, NULL);
}

const HookOperations collector_hook = {
    .objects = {offsetof(ModuleState, collector.callbacks),
                offsetof(ModuleState, collector.callback), offsetof(ModuleState, collector.label)},
    .install = install,
    .trim = trim,
};
