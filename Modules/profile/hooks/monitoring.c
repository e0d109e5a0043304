/* sys.monitoring: one set of callbacks for the interpreter, shared by all profilers. */
#include "profile/hooks/hooks.h"

#if HAVE_MONITORING
#include <opcode.h>
#include <structmember.h>

#define own_state(state) (&module_state(state)->monitoring)

typedef enum {
    PYTHON_ENTER,
    PYTHON_LEAVE,
    PYTHON_UNWIND,
    ANY_CALL,
    ANY_CALL_END,
    CALLBACK_KINDS
} CallbackKind;

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    State *state;
    CallbackKind kind;
    PyObject *module; /* owned; keeps `state` alive */
} Callback;

/* Every event's arguments start with the code object and an offset. Those of a call go on with the
 * callable and its first argument. */
enum {
    ARG_CODE,
    ARG_OFFSET,
    ARG_CALLABLE,
    ARG_FIRST,
    CALL_ARGS
};

/* PyCFunction_Check, without a call to search the MRO of everything that is not one. */
static inline bool
is_c_function(PyObject *callable)
{
    const PyTypeObject *type = Py_TYPE(callable);
    while (type != &PyCFunction_Type && type != NULL) {
        type = type->tp_base;
    }
    return type != NULL;
}

/* Whether the call will run a builtin. A method applied to the wrong type fails before it runs. */
static inline bool
calls_builtin(const State *state, PyObject *callable, PyObject *first)
{
    if (Py_IS_TYPE(callable, &PyMethodDescr_Type)) {
        return first != own_state(state)->missing &&
               PyObject_TypeCheck(first, PyDescr_TYPE(callable));
    }
    return !PyFunction_Check(callable) && is_c_function(callable);
}

/* A bound method around a builtin. A plain call unwraps it, and the return is reported for the
 * builtin. A call with *args does not, and like any builtin that C calls, it gets no row. */
static Py_NO_INLINE void
enter_wrapped_builtin(State *state, PyObject *const *args)
{
    PyObject *method = args[ARG_CALLABLE];
    if (!calls_builtin(state, PyMethod_GET_FUNCTION(method), PyMethod_GET_SELF(method)) ||
        !PyCode_Check(args[ARG_CODE])) {
        return;
    }
    Py_ssize_t offset = PyLong_AsSsize_t(args[ARG_OFFSET]);
    PyObject *bytecode = offset < 0 ? NULL : PyCode_GetCode((PyCodeObject *)args[ARG_CODE]);
    if (bytecode == NULL) {
        PyErr_Clear();
        return;
    }
    if (offset < PyBytes_GET_SIZE(bytecode) &&
        (unsigned char)PyBytes_AS_STRING(bytecode)[offset] != CALL_FUNCTION_EX) {
        event_enter_otherwise(state, HOOK_MONITORING, CALLEE_BUILTIN,
                              PyMethod_GET_FUNCTION(method));
    }
    Py_DECREF(bytecode);
}

static Py_NO_INLINE PyObject *
on_call(State *state, PyObject *const *args)
{
    PyObject *callable = args[ARG_CALLABLE];
    if (calls_builtin(state, callable, args[ARG_FIRST])) {
        if (!event_try_on_any_clock(event_try_enter, state, HOOK_MONITORING, CALLEE_BUILTIN,
                                    callable)) {
            event_enter_otherwise(state, HOOK_MONITORING, CALLEE_BUILTIN, callable);
        }
    }
    else if (CALL_EVENT_KEEPS_METHODS_BOUND && PyMethod_Check(callable) &&
             !PyFunction_Check(PyMethod_GET_FUNCTION(callable))) {
        enter_wrapped_builtin(state, args);
    }
    Py_RETURN_NONE;
}

static Py_NO_INLINE PyObject *
on_call_end(State *state, PyObject *const *args)
{
    PyObject *callable = args[ARG_CALLABLE];
    if (Py_IS_TYPE(callable, &PyMethodDescr_Type) || is_c_function(callable)) {
        event_leave_otherwise(state, HOOK_MONITORING, CALLEE_BUILTIN, callable, false);
    }
    Py_RETURN_NONE;
}

static Py_NO_INLINE PyObject *
on_python_event(const Callback *self, PyObject *const *args)
{
    if (self->kind == PYTHON_ENTER) {
        event_enter_otherwise(self->state, HOOK_MONITORING, CALLEE_CODE, args[ARG_CODE]);
    }
    else {
        bool raised = self->kind == PYTHON_UNWIND;
        event_leave_otherwise(self->state, HOOK_MONITORING, CALLEE_CODE, args[ARG_CODE], raised);
    }
    Py_RETURN_NONE;
}

static Py_NO_INLINE PyObject *
on_builtin_call(State *state, PyObject *builtin)
{
    event_enter_otherwise(state, HOOK_MONITORING, CALLEE_BUILTIN, builtin);
    Py_RETURN_NONE;
}

/* on_call, for the usual callables, which can be told apart without a call. */
static inline Py_ALWAYS_INLINE PyObject *
on_call_quickly(State *state, TimeSource source, PyObject *const *args)
{
    PyObject *callable = args[ARG_CALLABLE], *first = args[ARG_FIRST];
    if (PyFunction_Check(callable)) {
        Py_RETURN_NONE;
    }
    bool usual =
        Py_IS_TYPE(callable, &PyMethodDescr_Type)
            ? Py_IS_TYPE(first, PyDescr_TYPE(callable)) && first != own_state(state)->missing
            : PyCFunction_CheckExact(callable) || PyCMethod_CheckExact(callable);
    if (unlikely(!usual)) {
        return on_call(state, args);
    }
    bool taken = event_try_enter(state, HOOK_MONITORING, source, CALLEE_BUILTIN, callable);
    return likely(taken) ? Py_None : on_builtin_call(state, callable);
}

/* On the counter, whatever it calls, it calls last, and so it has no registers to save. The
 * interpreter calls every callback from one place, and the CPU predicts these branches better than
 * a jump from there to one of five functions. */
static inline Py_ALWAYS_INLINE PyObject *
on_event(TimeSource source, PyObject *object, PyObject *const *args, size_t nargsf)
{
    const Callback *self = (Callback *)object;
    State *state = self->state;
    uint32_t count = (uint32_t)PyVectorcall_NARGS(nargsf); /* quicker, and never too high */
    if (self->kind >= ANY_CALL) {
        if (unlikely(count < CALL_ARGS)) {
            Py_RETURN_NONE;
        }
        if (self->kind == ANY_CALL) {
            return on_call_quickly(state, source, args);
        }
        bool taken =
            event_try_leave(state, HOOK_MONITORING, source, CALLEE_BUILTIN, args[ARG_CALLABLE]);
        return likely(taken) ? Py_None : on_call_end(state, args);
    }
    if (unlikely(count <= ARG_CODE)) {
        Py_RETURN_NONE;
    }
    bool taken = self->kind == PYTHON_ENTER
                     ? event_try_enter(state, HOOK_MONITORING, source, CALLEE_CODE, args[ARG_CODE])
                     : event_try_leave(state, HOOK_MONITORING, source, CALLEE_CODE, args[ARG_CODE]);
    return likely(taken) ? Py_None : on_python_event(self, args);
}

static PyObject *
on_counter_event(PyObject *object, PyObject *const *args, size_t nargsf, PyObject *names)
{
    return on_event(SOURCE_COUNTER, object, args, nargsf);
}

static PyObject *
on_monotonic_event(PyObject *object, PyObject *const *args, size_t nargsf, PyObject *names)
{
    return on_event(SOURCE_MONOTONIC, object, args, nargsf);
}

static PyObject *
on_other_event(PyObject *object, PyObject *const *args, size_t nargsf, PyObject *names)
{
    return on_event(SOURCE_TIMER, object, args, nargsf);
}

enum {
    TOOL_ID = 2, /* sys.monitoring.PROFILER_ID */
    PYTHON_ENTER_EVENTS = EVENT_PY_START | EVENT_PY_RESUME | EVENT_PY_THROW,
    PYTHON_LEAVE_EVENTS = EVENT_PY_RETURN | EVENT_PY_YIELD,
    PYTHON_EVENTS = PYTHON_ENTER_EVENTS | PYTHON_LEAVE_EVENTS | EVENT_PY_UNWIND,
    ALL_EVENTS = PYTHON_EVENTS | EVENT_CALL | EVENT_C_RETURN | EVENT_C_RAISE,
};

static const int EVENTS_OF[CALLBACK_KINDS] = {
    [PYTHON_ENTER] = PYTHON_ENTER_EVENTS,
    [PYTHON_LEAVE] = PYTHON_LEAVE_EVENTS,
    [PYTHON_UNWIND] = EVENT_PY_UNWIND,
    [ANY_CALL] = EVENT_CALL,
    [ANY_CALL_END] = EVENT_C_RETURN | EVENT_C_RAISE,
};

static int
callback_traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(((Callback *)self)->module);
    return 0;
}

static void
callback_dealloc(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    Py_DECREF(((Callback *)self)->module);
    type->tp_free(self);
    Py_DECREF(type);
}

static PyMemberDef callback_members[] = {
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(Callback, vectorcall), READONLY, NULL},
    {0},
};

static PyType_Slot callback_slots[] = {
    {Py_tp_call, PyVectorcall_Call},
    {Py_tp_members, callback_members},
    {Py_tp_traverse, callback_traverse},
    {Py_tp_dealloc, callback_dealloc},
    {0},
};

static PyType_Spec callback_spec = {
    .name = "fastlsprof._core.Callback",
    .basicsize = sizeof(Callback),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL |
             Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = callback_slots,
};

/* Whether sys.monitoring can still be used: shutdown empties sys. */
static bool
is_usable(const MonitoringState *own)
{
    PyObject *monitoring = runtime_is_finalizing() ? PySys_GetObject("monitoring") : own->module;
    return own->module != NULL && monitoring != NULL && monitoring != Py_None;
}

static int
init(State *state)
{
    MonitoringState *own = own_state(state);
    own->module = Py_XNewRef(PySys_GetObject("monitoring"));
    if (!is_usable(own)) {
        PyErr_SetString(PyExc_ImportError, "sys.monitoring is missing");
        return -1;
    }
    own->missing = PyObject_GetAttrString(own->module, "MISSING");
    own->tool_name = own->missing ? PyUnicode_FromString("fastlsprof") : NULL;
    own->callbacks = own->tool_name ? PyTuple_New(CALLBACK_KINDS) : NULL;
    PyTypeObject *type = own->callbacks ? (PyTypeObject *)PyType_FromSpec(&callback_spec) : NULL;
    int made = 0;
    for (; type != NULL && made < CALLBACK_KINDS; made++) {
        Callback *callback = (Callback *)type->tp_alloc(type, 0);
        if (callback == NULL) {
            break;
        }
        callback->vectorcall = state->plain_source == SOURCE_COUNTER     ? on_counter_event
                               : state->plain_source == SOURCE_MONOTONIC ? on_monotonic_event
                                                                         : on_other_event;
        callback->kind = (CallbackKind)made;
        callback->state = state;
        callback->module = Py_NewRef(state->module);
        PyTuple_SET_ITEM(own->callbacks, made, callback);
    }
    Py_XDECREF(type);
    return made == CALLBACK_KINDS ? 0 : -1;
}

static int
discard(PyObject *result)
{
    Py_XDECREF(result);
    return result ? 0 : -1;
}

static int
register_callbacks(MonitoringState *own, bool install)
{
    PyObject *function = PyObject_GetAttrString(own->module, "register_callback");
    int status = function ? 0 : -1;
    for (int i = 0; i < CALLBACK_KINDS; i++) {
        PyObject *callback = install ? PyTuple_GET_ITEM(own->callbacks, i) : Py_None;
        for (int rest = EVENTS_OF[i]; rest != 0 && status == 0; rest &= rest - 1) {
            status =
                discard(PyObject_CallFunction(function, "iiO", TOOL_ID, rest & -rest, callback));
        }
    }
    Py_XDECREF(function);
    own->callbacks_registered = install && status == 0;
    return status;
}

/* Keeps any pending exception. If it fails for lack of memory, the next trim tries again. */
static void
free_tool_id(MonitoringState *own)
{
    SavedError pending = error_save();
    own->took_tool_id = discard(PyObject_CallMethod(own->module, "free_tool_id", "i", TOOL_ID)) < 0;
    error_restore(pending);
}

static int
set_events(const MonitoringState *own, int events)
{
    return discard(PyObject_CallMethod(own->module, "set_events", "ii", TOOL_ID, events));
}

static int
events_needed(const State *state)
{
    int events = 0;
    for (const Profiler *profiler = state->running; profiler != NULL; profiler = profiler->newer) {
        if (profiler->hook == HOOK_MONITORING) {
            events |= profiler->hears_builtins ? ALL_EVENTS : PYTHON_EVENTS;
        }
    }
    return events;
}

typedef enum {
    ID_ERROR = -1,
    ID_FREE,
    ID_OURS,
    ID_TAKEN
} IdStatus;

/* Asked every time, because any code can free the id under us and take it for itself. */
static IdStatus
id_status(const MonitoringState *own)
{
    PyObject *holder = PyObject_CallMethod(own->module, "get_tool", "i", TOOL_ID);
    if (holder == NULL) {
        return ID_ERROR;
    }
    IdStatus status = holder == own->tool_name ? ID_OURS : holder == Py_None ? ID_FREE : ID_TAKEN;
    Py_DECREF(holder);
    return status;
}

/* 1: events flow. 0: another tool holds the id. */
static int
subscribe(State *state, bool builtins)
{
    MonitoringState *own = own_state(state);
    IdStatus status = is_usable(own) ? id_status(own) : ID_TAKEN;
    if (status == ID_ERROR || status == ID_TAKEN) {
        return status == ID_ERROR ? -1 : 0;
    }
    if (status == ID_FREE) {
        if (discard(PyObject_CallMethod(own->module, "use_tool_id", "iO", TOOL_ID,
                                        own->tool_name)) < 0) {
            return -1;
        }
        own->took_tool_id = true;
        own->callbacks_registered = false;
    }
    if (!own->callbacks_registered && register_callbacks(own, true) < 0) {
        free_tool_id(own);
        return -1;
    }
    int events = events_needed(state) | (builtins ? ALL_EVENTS : PYTHON_EVENTS);
    return set_events(own, events) < 0 ? -1 : 1;
}

static int
install(Profiler *profiler, Thread *Py_UNUSED(thread), Options *options)
{
    int result =
        options->hook == HOOK_SETPROFILE ? 0 : subscribe(profiler->state, options->builtins);
    if (result == 0 && options->hook == HOOK_MONITORING) {
        PyErr_SetString(PyExc_ValueError, "another tool holds sys.monitoring's profiler id");
        return -1;
    }
    options->hook = result > 0 ? HOOK_MONITORING : options->hook;
    return result;
}

static int
add_builtins(Profiler *profiler)
{
    bool ours = profiler_is_running(profiler) && profiler->hook == HOOK_MONITORING;
    return ours && subscribe(profiler->state, true) < 0 ? -1 : 0;
}

static int
trim(Thread *thread)
{
    MonitoringState *own = own_state(thread->state);
    IdStatus status = own->took_tool_id && is_usable(own) ? id_status(own) : ID_TAKEN;
    if (status != ID_OURS) {
        own->took_tool_id = status == ID_ERROR;
        return status == ID_ERROR ? -1 : 0;
    }
    int events = events_needed(thread->state);
    if (set_events(own, events) < 0) {
        return -1;
    }
    if (events != 0) {
        return 0;
    }
    /* An audit hook may refuse the first step, but the id is given back all the same. */
    int result = register_callbacks(own, false);
    free_tool_id(own);
    return result;
}

const HookOperations monitoring_hook = {
    .objects = {offsetof(ModuleState, monitoring.callbacks),
                offsetof(ModuleState, monitoring.module), offsetof(ModuleState, monitoring.missing),
                offsetof(ModuleState, monitoring.tool_name)},
    .init = init,
    .install = install,
    .add_builtins = add_builtins,
    .trim = trim,
};

#endif
