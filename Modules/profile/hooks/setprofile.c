/* The sys.setprofile hook: a profile function on each thread. Every version can use it. */
#include "profile/hooks/hooks.h"

#include "compat/frames.h"
#include "profile/filter/filtered_events.h"

#define own_state(state) (&module_state(state)->setprofile)

static Profiler *
first_on_all_threads(const State *state)
{
    Profiler *profiler = state->running;
    while (profiler &&
           (profiler->phase == PROFILER_ON_OWN_THREADS || profiler->hook != HOOK_SETPROFILE)) {
        profiler = profiler->newer;
    }
    return profiler;
}

/* Gives the calling thread's hook to the profiler that needs it, now or later, or removes it. */
static int
refresh_hook(const Thread *thread)
{
    Profiler *own = thread->enabled;
    bool use_own = own != NULL && own->hook == HOOK_SETPROFILE;
    PyObject *wanted = Py_XNewRef(use_own ? own : first_on_all_threads(thread->state));
    Py_tracefunc function = own_state(thread->state)->function;
    bool in_place = current_profile_function() == function && current_profile_object() == wanted;
    int status = in_place ? 0 : set_profile(wanted ? function : NULL, wanted);
    (void)settrace_follow(NULL); /* the next event puts it back, if it is still wanted */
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
dispatch_all(State *state, PyFrameObject *frame, int what, PyObject *arg)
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

/* Returns -1 with the exception of a signal handler; see filtered_events.h. */
static Py_NO_INLINE int
dispatch_through_filter(State *state, PyFrameObject *frame, int what, PyObject *arg)
{
    Profiler *profiler = filtered_profiler(state, HOOK_SETPROFILE);
    if (profiler == NULL) {
        dispatch_all(state, frame, what, arg);
        return 0;
    }
    if (profiler->options.lines) {
        Py_INCREF(profiler);
        if (!settrace_follow(frame)) {
            profiler->lost_calls = true;
        }
        Py_DECREF(profiler);
    }
    PyObject *code = frame_object_code(frame);
    if (what == PyTrace_RETURN) {
        filtered_leave(state, HOOK_SETPROFILE, code, frame, arg == NULL);
        return 0;
    }
    if (what == PyTrace_CALL) {
        filtered_enter(state, HOOK_SETPROFILE, code, frame, true);
    }
    else if (filtered_includes(state, HOOK_SETPROFILE, code, frame)) {
        dispatch_all(state, frame, what, arg);
    }
    return PyErr_Occurred() ? -1 : 0;
}

static Py_NO_INLINE int
dispatch_with_contexts(State *state, PyFrameObject *frame, int what, PyObject *arg)
{
    Moment moment = what == PyTrace_CALL                    ? MOMENT_ENTER
                    : what == PyTrace_RETURN && arg != NULL ? MOMENT_LEAVE
                                                            : MOMENT_OTHER;
    int status;
    DELIVER_UNLESS(status < 0, to, state, HOOK_SETPROFILE, moment, frame_object_code(frame),
                   status = dispatch_through_filter(to, frame, what, arg));
    return status;
}

static inline Py_ALWAYS_INLINE int
dispatch(State *state, PyFrameObject *frame, int what, PyObject *arg)
{
    if (unlikely(state->has_filters_or_contexts)) {
        return state->in_contexts > 0 ? dispatch_with_contexts(state, frame, what, arg)
                                      : dispatch_through_filter(state, frame, what, arg);
    }
    dispatch_all(state, frame, what, arg);
    return 0;
}

/* Returns whether it took the event. */
static inline Py_ALWAYS_INLINE bool
try_dispatch(State *state, TimeSource source, PyFrameObject *frame, int what, PyObject *arg)
{
    if (what == PyTrace_CALL) {
        return event_try_enter(state, HOOK_SETPROFILE, source, CALLEE_CODE,
                               frame_object_code(frame));
    }
    if (what == PyTrace_RETURN) {
        return event_try_leave(state, HOOK_SETPROFILE, source, CALLEE_CODE,
                               frame_object_code(frame));
    }
    if (unlikely(arg == NULL)) {
        return false;
    }
    if (what != PyTrace_C_CALL) {
        return event_try_leave(state, HOOK_SETPROFILE, source, CALLEE_BUILTIN, arg);
    }
    return likely(PyCFunction_CheckExact(arg) || PyCMethod_CheckExact(arg)) &&
           event_try_enter(state, HOOK_SETPROFILE, source, CALLEE_BUILTIN, arg);
}

static Py_NO_INLINE int
on_other_event(PyObject *object, PyFrameObject *frame, int what, PyObject *arg)
{
    State *state = ((Profiler *)object)->state;
    if (!profiler_is_running((Profiler *)object)) {
        refresh_hook_quietly(state);
    }
    return dispatch(state, frame, what, arg);
}

static inline Py_ALWAYS_INLINE int
on_event(TimeSource source, PyObject *object, PyFrameObject *frame, int what, PyObject *arg)
{
    const Profiler *profiler = (Profiler *)object;
    bool taken = likely(profiler_is_running(profiler)) &&
                 try_dispatch(profiler->state, source, frame, what, arg);
    return likely(taken) ? 0 : on_other_event(object, frame, what, arg);
}

static int
on_counter_event(PyObject *object, PyFrameObject *frame, int what, PyObject *arg)
{
    return on_event(SOURCE_COUNTER, object, frame, what, arg);
}

static int
on_monotonic_event(PyObject *object, PyFrameObject *frame, int what, PyObject *arg)
{
    return on_event(SOURCE_MONOTONIC, object, frame, what, arg);
}

State *
setprofile_state(void)
{
    Py_tracefunc function = current_profile_function();
    bool ours = function == on_counter_event || function == on_monotonic_event ||
                function == on_other_event;
    return ours ? ((Profiler *)current_profile_object())->state : NULL;
}

PyObject *
setprofile_call(PyObject *profiler, PyObject *args, PyObject *Py_UNUSED(kwargs))
{
    static const char *const EVENTS[] = {
        [PyTrace_CALL] = "call",
        [PyTrace_RETURN] = "return",
        [PyTrace_C_CALL] = "c_call",
        [PyTrace_C_RETURN] = "c_return",
        [PyTrace_C_EXCEPTION] = "c_exception",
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
    if (current_profile_object() == profiler) { /* and not called by another tool */
        refresh_hook_quietly(state);
        /* The sys.setprofile call that removed our C hook was seen to start, but not to end. */
        dispatch_all(state, NULL, PyTrace_C_RETURN, own_state(state)->sys_setprofile);
    }
    int status = 0;
    for (size_t i = 0; i < Py_ARRAY_LENGTH(EVENTS); i++) {
        if (EVENTS[i] != NULL && strcmp(name, EVENTS[i]) == 0) {
            status = dispatch(state, (PyFrameObject *)frame, (int)i, arg);
        }
    }
    Py_DECREF(profiler);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

/* Has the threading module hook new threads for `profiler`, or with NULL, stop doing so. */
static int
hook_new_threads(SetprofileState *own, Profiler *profiler)
{
    PyObject *hook = Py_XNewRef(profiler);
    PyObject *threading = PyImport_ImportModule("threading");
    PyObject *current = threading ? PyObject_CallMethod(threading, "getprofile", NULL) : NULL;
    PyObject *result = NULL;
    if (current != NULL) {
        if (current != own->for_new_threads) {
            Py_XSETREF(own->displaced, Py_NewRef(current));
        }
        result = PyObject_CallMethod(threading, "setprofile", "(O)", hook ? hook : own->displaced);
    }
    if (result != NULL) {
        Py_XSETREF(own->for_new_threads, Py_XNewRef(hook));
        if (hook == NULL) {
            Py_CLEAR(own->displaced);
        }
    }
    Py_XDECREF(result);
    Py_XDECREF(current);
    Py_XDECREF(threading);
    Py_XDECREF(hook);
    return result ? 0 : -1;
}

static int
init(State *state)
{
    own_state(state)->function = state->plain_source == SOURCE_COUNTER     ? on_counter_event
                                 : state->plain_source == SOURCE_MONOTONIC ? on_monotonic_event
                                                                           : on_other_event;
    own_state(state)->sys_setprofile = Py_XNewRef(PySys_GetObject("setprofile"));
    return 0;
}

/* Hooks the calling thread, and for all threads, those that the threading module starts later. */
static int
install(Profiler *profiler, Thread *Py_UNUSED(thread), Options *options)
{
    SetprofileState *own = own_state(profiler->state);
    options->hook = HOOK_SETPROFILE;
    if (options->all_threads && hook_new_threads(own, profiler) < 0) {
        return -1;
    }
    return set_profile(own->function, (PyObject *)profiler) < 0 ? -1 : 1;
}

/* Hooks the threads that exist. Before the profiler has started, they would unhook at once. */
static void
on_enabled(Profiler *profiler, Thread *thread, bool was_running)
{
    if (!was_running && profiler->phase > PROFILER_ON_OWN_THREADS &&
        profiler->hook == HOOK_SETPROFILE) {
        set_profile_on_all_threads(own_state(thread->state)->function, (PyObject *)profiler);
    }
}

/* Unhooks the calling thread and new ones. Other threads remove their hook at their next event. */
static int
trim(Thread *thread)
{
    SetprofileState *own = own_state(thread->state);
    if (current_profile_function() == own->function && refresh_hook(thread) < 0) {
        return -1;
    }
    if (own->for_new_threads != NULL && !profiler_is_running((Profiler *)own->for_new_threads)) {
        return hook_new_threads(own, first_on_all_threads(thread->state));
    }
    return 0;
}

const HookOperations setprofile_hook = {
    .objects = {offsetof(ModuleState, setprofile.sys_setprofile),
                offsetof(ModuleState, setprofile.for_new_threads),
                offsetof(ModuleState, setprofile.displaced)},
    .init = init,
    .install = install,
    .on_enabled = on_enabled,
    .trim = trim,
};
