#include "profile/hooks/hooks.h"

#if HAVE_MONITORING
#include "profile/engine/events.h"

#include <opcode.h>
#include <structmember.h>

typedef enum {
    PYTHON_ENTER,
    PYTHON_LEAVE,
    PYTHON_UNWIND,
    ANY_CALL,
    ANY_CALL_END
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
        return first != state->missing && PyObject_TypeCheck(first, PyDescr_TYPE(callable));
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
        event_enter(state, HOOK_MONITORING, CALLEE_BUILTIN, callable);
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

static PyObject *
on_other_event(PyObject *object, PyObject *const *args, size_t nargsf, PyObject *Py_UNUSED(names))
{
    const Callback *self = (Callback *)object;
    Py_ssize_t count = PyVectorcall_NARGS(nargsf);
    if (self->kind != ANY_CALL && self->kind != ANY_CALL_END) {
        return count > ARG_CODE ? on_python_event(self, args) : Py_None;
    }
    if (count < CALL_ARGS) {
        Py_RETURN_NONE;
    }
    return self->kind == ANY_CALL ? on_call(self->state, args) : on_call_end(self->state, args);
}

static Py_NO_INLINE PyObject *
on_builtin_call(State *state, PyObject *builtin)
{
    event_enter_otherwise(state, HOOK_MONITORING, CALLEE_BUILTIN, builtin);
    Py_RETURN_NONE;
}

/* on_call, for the usual callables, which can be told apart without a call. */
static inline Py_ALWAYS_INLINE PyObject *
on_call_quickly(State *state, PyObject *const *args)
{
    PyObject *callable = args[ARG_CALLABLE], *first = args[ARG_FIRST];
    if (PyFunction_Check(callable)) {
        Py_RETURN_NONE;
    }
    bool usual = Py_IS_TYPE(callable, &PyMethodDescr_Type)
                     ? Py_IS_TYPE(first, PyDescr_TYPE(callable)) && first != state->missing
                     : PyCFunction_CheckExact(callable) || PyCMethod_CheckExact(callable);
    if (unlikely(!usual)) {
        return on_call(state, args);
    }
    bool taken = event_try_enter(state, HOOK_MONITORING, CALLEE_BUILTIN, callable);
    return likely(taken) ? Py_None : on_builtin_call(state, callable);
}

/* on_other_event, with the plain path ahead of it. Whatever it calls, it calls last, and so it has
 * no registers to save. The interpreter calls every callback from one place, and the CPU predicts
 * these branches better than a jump from there to one of five functions. */
static PyObject *
on_event(PyObject *object, PyObject *const *args, size_t nargsf, PyObject *Py_UNUSED(names))
{
    const Callback *self = (Callback *)object;
    State *state = self->state;
    uint32_t count = (uint32_t)PyVectorcall_NARGS(nargsf); /* quicker, and never too high */
    if (self->kind >= ANY_CALL) {
        if (unlikely(count < CALL_ARGS)) {
            Py_RETURN_NONE;
        }
        if (self->kind == ANY_CALL) {
            return on_call_quickly(state, args);
        }
        bool taken = event_try_leave(state, HOOK_MONITORING, CALLEE_BUILTIN, args[ARG_CALLABLE]);
        return likely(taken) ? Py_None : on_call_end(state, args);
    }
    if (unlikely(count <= ARG_CODE)) {
        Py_RETURN_NONE;
    }
    bool taken = self->kind == PYTHON_ENTER
                     ? event_try_enter(state, HOOK_MONITORING, CALLEE_CODE, args[ARG_CODE])
                     : event_try_leave(state, HOOK_MONITORING, CALLEE_CODE, args[ARG_CODE]);
    return likely(taken) ? Py_None : on_python_event(self, args);
}

enum {
    TOOL_ID = 2
}; /* sys.monitoring.PROFILER_ID */
enum {
    PYTHON_ENTER_EVENTS = EVENT_PY_START | EVENT_PY_RESUME | EVENT_PY_THROW,
    PYTHON_LEAVE_EVENTS = EVENT_PY_RETURN | EVENT_PY_YIELD,
    PYTHON_EVENTS = PYTHON_ENTER_EVENTS | PYTHON_LEAVE_EVENTS | EVENT_PY_UNWIND,
    ALL_EVENTS = PYTHON_EVENTS | EVENT_CALL | EVENT_C_RETURN | EVENT_C_RAISE,
};

static const int EVENTS_OF[MONITORING_CALLBACKS] = {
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

/* A new reference to sys.monitoring, or NULL, with no exception, once shutdown has emptied sys. */
static PyObject *
get_monitoring(const State *state)
{
    bool known = state->monitoring != NULL && !runtime_is_finalizing();
    PyObject *monitoring = known ? state->monitoring : PySys_GetObject("monitoring");
    return monitoring == Py_None ? NULL : Py_XNewRef(monitoring);
}

int
monitoring_init(State *state)
{
    PyObject *monitoring = get_monitoring(state);
    if (monitoring == NULL) {
        PyErr_SetString(PyExc_ImportError, "sys.monitoring is missing");
        return -1;
    }
    state->missing = PyObject_GetAttrString(monitoring, "MISSING");
    state->monitoring = monitoring;
    state->tool_name = state->missing ? PyUnicode_FromString("fastlsprof") : NULL;
    if (state->tool_name == NULL) {
        return -1;
    }
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(&callback_spec);
    int made = 0;
    for (; type != NULL && made < MONITORING_CALLBACKS; made++) {
        Callback *callback = (Callback *)type->tp_alloc(type, 0);
        if (callback == NULL) {
            break;
        }
        callback->vectorcall = track_cache_is_fixed(state) ? on_event : on_other_event;
        callback->kind = (CallbackKind)made;
        callback->state = state;
        callback->module = Py_NewRef(state->module);
        state->callbacks[made] = (PyObject *)callback;
    }
    Py_XDECREF(type);
    return made == MONITORING_CALLBACKS ? 0 : -1;
}

static int
discard(PyObject *result)
{
    Py_XDECREF(result);
    return result ? 0 : -1;
}

static int
register_callbacks(State *state, PyObject *monitoring, bool install)
{
    PyObject *function = PyObject_GetAttrString(monitoring, "register_callback");
    int status = function ? 0 : -1;
    for (int i = 0; i < MONITORING_CALLBACKS; i++) {
        PyObject *callback = install ? state->callbacks[i] : Py_None;
        for (int rest = EVENTS_OF[i]; rest != 0 && status == 0; rest &= rest - 1) {
            status =
                discard(PyObject_CallFunction(function, "iiO", TOOL_ID, rest & -rest, callback));
        }
    }
    Py_XDECREF(function);
    state->callbacks_registered = install && status == 0;
    return status;
}

/* Keeps any pending exception. If it fails for lack of memory, the next trim tries again. */
static void
free_tool_id(State *state, PyObject *monitoring)
{
    SavedError pending = error_save();
    state->took_tool_id =
        discard(PyObject_CallMethod(monitoring, "free_tool_id", "i", TOOL_ID)) < 0;
    error_restore(pending);
}

static int
set_events(PyObject *monitoring, int events)
{
    return discard(PyObject_CallMethod(monitoring, "set_events", "ii", TOOL_ID, events));
}

static int
events_needed(const State *state)
{
    int events = 0;
    for (const Profiler *profiler = state->running; profiler != NULL; profiler = profiler->newer) {
        if (profiler->active.hook == HOOK_MONITORING) {
            events |= profiler->active.builtins ? ALL_EVENTS : PYTHON_EVENTS;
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
id_status(const State *state, PyObject *monitoring)
{
    PyObject *holder = PyObject_CallMethod(monitoring, "get_tool", "i", TOOL_ID);
    if (holder == NULL) {
        return ID_ERROR;
    }
    IdStatus status = holder == state->tool_name ? ID_OURS : holder == Py_None ? ID_FREE : ID_TAKEN;
    Py_DECREF(holder);
    return status;
}

static int
install(State *state, PyObject *monitoring, bool builtins)
{
    IdStatus status = id_status(state, monitoring);
    if (status == ID_ERROR || status == ID_TAKEN) {
        return status == ID_ERROR ? -1 : 0;
    }
    if (status == ID_FREE) {
        PyObject *name = state->tool_name;
        if (discard(PyObject_CallMethod(monitoring, "use_tool_id", "iO", TOOL_ID, name)) < 0) {
            return -1;
        }
        state->took_tool_id = true;
        state->callbacks_registered = false;
    }
    if (!state->callbacks_registered && register_callbacks(state, monitoring, true) < 0) {
        free_tool_id(state, monitoring);
        return -1;
    }
    int events = events_needed(state) | (builtins ? ALL_EVENTS : PYTHON_EVENTS);
    return set_events(monitoring, events) < 0 ? -1 : 1;
}

int
monitoring_install(State *state, bool builtins)
{
    PyObject *monitoring = get_monitoring(state);
    int result = monitoring ? install(state, monitoring, builtins) : 0;
    Py_XDECREF(monitoring);
    return result;
}

static int
trim(State *state, PyObject *monitoring)
{
    IdStatus status = id_status(state, monitoring);
    if (status != ID_OURS) {
        state->took_tool_id = status == ID_ERROR;
        return status == ID_ERROR ? -1 : 0;
    }
    int events = events_needed(state);
    if (set_events(monitoring, events) < 0) {
        return -1;
    }
    if (events != 0) {
        return 0;
    }
    /* An audit hook may refuse the first step, but the id is given back all the same. */
    int result = register_callbacks(state, monitoring, false);
    free_tool_id(state, monitoring);
    return result;
}

int
monitoring_trim(State *state)
{
    PyObject *monitoring = state->took_tool_id ? get_monitoring(state) : NULL;
    int result = monitoring ? trim(state, monitoring) : 0;
    Py_XDECREF(monitoring);
    return result;
}

#else

int
monitoring_init(State *Py_UNUSED(state))
{
    return 0;
}

int
monitoring_install(State *Py_UNUSED(state), bool Py_UNUSED(builtins))
{
    return 0;
}

int
monitoring_trim(State *Py_UNUSED(state))
{
    return 0;
}

#endif
