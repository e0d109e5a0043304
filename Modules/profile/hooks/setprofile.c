#include "profile/hooks/hooks.h"

#include "compat/frames.h"
#include "profile/engine/events.h"

static int on_event(PyObject *object, PyFrameObject *frame, int what, PyObject *arg);

static Profiler *
oldest_on_all_threads(const State *state)
{
    Profiler *profiler = state->running;
    while (profiler &&
           !(profiler->active.all_threads && profiler->active.hook == HOOK_SETPROFILE)) {
        profiler = profiler->newer;
    }
    return profiler;
}

/* Makes the calling thread's hook that of the profiler which needs it, now or later, or removes it.
 */
static int
refresh_hook(const Thread *thread)
{
    Profiler *own = thread->enabled;
    bool use_own = own != NULL && own->active.hook == HOOK_SETPROFILE;
    PyObject *wanted = Py_XNewRef(use_own ? own : oldest_on_all_threads(thread->state));
    bool in_place = current_profile_function() == on_event && current_profile_object() == wanted;
    int status = in_place ? 0 : set_profile(wanted ? on_event : NULL, wanted);
    Py_XDECREF(wanted);
    return status;
}

static Py_NO_INLINE void
refresh_hook_quietly(State *state)
{
    Thread *thread = thread_acquire(state);
    if (thread == NULL) {
        return;
    }
    if (!thread->unhooking_refused && refresh_hook(thread) < 0) {
        PyErr_Clear();
        thread->unhooking_refused = true; /* by an audit hook; do not ask at every event */
    }
    thread_release(thread);
}

static inline Py_ALWAYS_INLINE void
dispatch(State *state, PyFrameObject *frame, int what, PyObject *arg)
{
    if (what == PyTrace_CALL) {
        event_enter_otherwise(state, HOOK_SETPROFILE, CALLEE_CODE, frame_object_code(frame));
    }
    else if (what == PyTrace_RETURN) {
        event_leave_otherwise(state, HOOK_SETPROFILE, CALLEE_CODE, frame_object_code(frame),
                              arg == NULL);
    }
    else if (arg != NULL && PyCFunction_Check(arg)) {
        if (what == PyTrace_C_CALL) {
            event_enter_otherwise(state, HOOK_SETPROFILE, CALLEE_BUILTIN, arg);
        }
        else {
            event_leave_otherwise(state, HOOK_SETPROFILE, CALLEE_BUILTIN, arg, false);
        }
    }
}

/* Returns whether it took the event. */
static inline Py_ALWAYS_INLINE bool
try_dispatch(State *state, PyFrameObject *frame, int what, PyObject *arg)
{
    if (what == PyTrace_CALL) {
        return event_try_enter(state, HOOK_SETPROFILE, CALLEE_CODE, frame_object_code(frame));
    }
    if (what == PyTrace_RETURN) {
        return event_try_leave(state, HOOK_SETPROFILE, CALLEE_CODE, frame_object_code(frame));
    }
    if (unlikely(arg == NULL)) {
        return false;
    }
    if (what != PyTrace_C_CALL) {
        return event_try_leave(state, HOOK_SETPROFILE, CALLEE_BUILTIN, arg);
    }
    return likely(PyCFunction_CheckExact(arg) || PyCMethod_CheckExact(arg)) &&
           event_try_enter(state, HOOK_SETPROFILE, CALLEE_BUILTIN, arg);
}

static Py_NO_INLINE int
on_other_event(const Profiler *profiler, PyFrameObject *frame, int what, PyObject *arg)
{
    State *state = profiler->state;
    if (!profiler->running) {
        refresh_hook_quietly(state);
    }
    dispatch(state, frame, what, arg);
    return 0;
}

static int
on_event(PyObject *object, PyFrameObject *frame, int what, PyObject *arg)
{
    const Profiler *profiler = (Profiler *)object;
    bool taken = likely(profiler->running) && likely(track_cache_is_fixed(profiler->state)) &&
                 try_dispatch(profiler->state, frame, what, arg);
    return likely(taken) ? 0 : on_other_event(profiler, frame, what, arg);
}

PyObject *
setprofile_call(PyObject *profiler, PyObject *args, PyObject *Py_UNUSED(kwargs))
{
    static const struct {
        const char *name;
        int what;
    } EVENTS[] = {
        {"call", PyTrace_CALL},
        {"return", PyTrace_RETURN},
        {"c_call", PyTrace_C_CALL},
        {"c_return", PyTrace_C_RETURN},
        {"c_exception", PyTrace_C_EXCEPTION},
    };
    PyObject *frame, *arg;
    const char *name;
    if (PyTuple_GET_SIZE(args) == 1) {
        PyErr_SetString(PyExc_TypeError, "a profiler is not a decorator: use `with` or runcall()");
        return NULL;
    }
    if (!PyArg_ParseTuple(args, "O!sO:Profiler", &PyFrame_Type, &frame, &name, &arg)) {
        return NULL;
    }
    State *state = ((Profiler *)profiler)->state;
    Py_INCREF(profiler);
    if (current_profile_object() == profiler) { /* rather than called by another tool's hook */
        refresh_hook_quietly(state);
        /* The call that took the hook away was seen to start, but not to end. */
        dispatch(state, NULL, PyTrace_C_RETURN, state->setprofile);
    }
    for (size_t i = 0; i < Py_ARRAY_LENGTH(EVENTS); i++) {
        if (strcmp(name, EVENTS[i].name) == 0) {
            dispatch(state, (PyFrameObject *)frame, EVENTS[i].what, arg);
        }
    }
    Py_DECREF(profiler);
    Py_RETURN_NONE;
}

/* Has the threading module hook new threads for `profiler`, or with NULL, stop doing so. */
static int
hook_new_threads(State *state, Profiler *profiler)
{
    PyObject *hook = Py_XNewRef(profiler);
    PyObject *threading = PyImport_ImportModule("threading");
    PyObject *current = threading ? PyObject_CallMethod(threading, "getprofile", NULL) : NULL;
    PyObject *result = NULL;
    if (current != NULL) {
        if (current != state->thread_hook) {
            Py_XSETREF(state->displaced_thread_hook, Py_NewRef(current));
        }
        result = PyObject_CallMethod(threading, "setprofile", "(O)",
                                     hook ? hook : state->displaced_thread_hook);
    }
    if (result != NULL) {
        Py_XSETREF(state->thread_hook, Py_XNewRef(hook));
        if (hook == NULL) {
            Py_CLEAR(state->displaced_thread_hook);
        }
    }
    Py_XDECREF(result);
    Py_XDECREF(current);
    Py_XDECREF(threading);
    Py_XDECREF(hook);
    return result ? 0 : -1;
}

int
setprofile_install(Profiler *profiler, bool all_threads)
{
    if (all_threads && hook_new_threads(profiler->state, profiler) < 0) {
        return -1;
    }
    return set_profile(on_event, (PyObject *)profiler);
}

void
setprofile_spread(Profiler *profiler)
{
    set_profile_on_all_threads(on_event, (PyObject *)profiler);
}

#if HAVE_FRAME_HOOK
void
setprofile_adopt(PyThreadState *tstate, Profiler *profiler)
{
    swap_profile(tstate, on_event, (PyObject *)profiler);
}
#endif

int
setprofile_trim(Thread *thread)
{
    State *state = thread->state;
    if (current_profile_function() == on_event && refresh_hook(thread) < 0) {
        return -1;
    }
    if (state->thread_hook != NULL && !((Profiler *)state->thread_hook)->running) {
        return hook_new_threads(state, oldest_on_all_threads(state));
    }
    return 0;
}
