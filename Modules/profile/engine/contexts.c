/* A context variable holds a capsule that points to the profiler until that stops. It holds no
 * member, as some libraries copy a child's variables back into its parent. */
#include "profile/engine/contexts.h"

#include "compat/frames.h"
#include "profile/engine/chosen.h"

/* The answer for the context that this thread was last seen in. */
static _Thread_local struct {
    uint64_t epoch, thread_id, context_version;
    Member *member;
} last;

static const char HANDLE[] = "fastlsprof.Profile";

#define next_member(member) ((Member *)(member)->thread.next)
#define first_member(profiler) ((Member *)(profiler)->members)

int
contexts_init(State *state, const Upcalls *upcalls)
{
    State *lane = state->lane;
    lane->home = state;
    lane->module = state->module;
    lane->upcalls = upcalls;
    threads_init_lane(lane);
    lane->await_label = PyUnicode_FromString("<await>");
    state->context_variable = lane->await_label ? PyContextVar_New("fastlsprof", NULL) : NULL;
    return state->context_variable ? 0 : -1;
}

void
contexts_free(State *state)
{
    Py_CLEAR(state->context_variable);
    if (state->lane != NULL) {
        Py_CLEAR(state->lane->await_label);
    }
}

static Member *
find_member(const Profiler *profiler, const PyObject *context)
{
    Member *member = first_member(profiler);
    while (member && (weak_referent(member->context) != context || !member->thread.enabled)) {
        member = next_member(member);
    }
    return member;
}

/* Frees the members whose context has gone, or whose profiler has stopped. */
static void
sweep(Profiler *profiler)
{
    Thread *garbage = NULL;
    world_stop();
    for (Thread **link = &profiler->members, *thread; (thread = *link) != NULL;) {
        const Member *member = (Member *)thread;
        bool over = !thread->enabled ||
                    (weak_referent(member->context) == Py_None && !member->is_for_callbacks);
        if (over && thread->uses == 0) {
            thread_detach(thread);
            *link = thread->next;
            thread->next = garbage;
            garbage = thread;
        }
        else {
            link = &thread->next;
        }
    }
    if (garbage != NULL) {
        members_expire(profiler->state);
    }
    world_start();
    for (Thread *next; garbage != NULL; garbage = next) {
        next = garbage->next;
        member_free((Member *)garbage);
    }
}

static PyObject *
context_name(const Profiler *profiler)
{
    uint64_t thread_id = PyThreadState_GetID(PyThreadState_Get());
    return tracks_ask_context_name(thread_id == profiler->enabling_thread);
}

/* trio and anyio enter a child's context in the parent first, to prepare it. So a context is named
 * again when it is next met. */
static void
rename_member(Profiler *profiler, Member *member)
{
    Thread *thread = &member->thread;
    member->name_is_final = true;
    thread->uses++;
    PyObject *name = context_name(profiler);
    if (name != NULL && name != Py_None) {
        Py_XSETREF(thread->name, Py_NewRef(name));
        if (thread->track != NULL) {
            Py_XSETREF(thread->track->thread_name, Py_NewRef(name));
        }
    }
    Py_XDECREF(name);
    thread_release(thread);
}

/* For the current context. NULL, with no exception set, if there is no need or no memory. */
static Member *
add_member(Profiler *profiler, bool is_enabler)
{
    static _Atomic uint64_t last_id = UINT32_MAX; /* above those of threads */
    PyThreadState *tstate = PyThreadState_Get();
    sweep(profiler);
    PyObject *name = is_enabler ? thread_name(&profiler->state->namer) : context_name(profiler);
    Member *member = PyMem_Calloc(1, sizeof(Member));
    PyObject *context = member ? PyWeakref_NewRef(current_context(tstate), NULL) : NULL;
    if (context == NULL) {
        PyErr_Clear();
        PyMem_Free(member);
        Py_XDECREF(name);
        profiler->lost_calls = true;
        return NULL;
    }
    *member = (Member){.context = context, .is_enabler = is_enabler};
    member->is_for_callbacks = name == Py_None;
    member->name_is_final = is_enabler || member->is_for_callbacks;
    if (member->is_for_callbacks) {
        Py_SETREF(name, PyUnicode_FromString("callbacks"));
        PyErr_Clear();
    }
    member->thread = (Thread){.state = profiler->state->lane, .name = name, .enabled = profiler};
    world_stop();
    /* Each callback has a context of its own. They run one at a time, and share a member. */
    Member *kept = member->is_for_callbacks ? first_member(profiler) : NULL;
    while (kept != NULL && !(kept->is_for_callbacks && kept->thread.enabled)) {
        kept = next_member(kept);
    }
    if (kept != NULL) {
        member->context = kept->context;
        kept->context = context;
    }
    else if (profiler->phase == PROFILER_IN_CONTEXTS) {
        /* So that the periods of a profiler that is enabled again and again add up. */
        bool first = is_enabler && profiler->members == NULL;
        member->thread.id = first ? profiler->enabling_thread : ++last_id;
        member->thread.next = profiler->members;
        profiler->members = &member->thread;
        kept = member;
    }
    members_expire(profiler->state);
    if (kept != NULL) {
        kept->thread.uses++;
    }
    world_start();
    if (kept != member) {
        member_free(member);
    }
    if (kept != NULL) {
        kept->thread.uses--;
    }
    return kept;
}

/* A new reference to the running profiler that a value of the variable leads to, or NULL. */
static Profiler *
profiler_in(PyObject *handle)
{
    Profiler *profiler = PyCapsule_IsValid(handle, HANDLE) ? PyCapsule_GetContext(handle) : NULL;
    return profiler && profiler_is_running(profiler) ? (Profiler *)Py_NewRef(profiler) : NULL;
}

static Profiler *
current_profiler(const State *state)
{
    PyObject *handle = NULL;
    if (PyContextVar_Get(state->context_variable, NULL, &handle) < 0) {
        PyErr_Clear();
    }
    Profiler *profiler = profiler_in(handle);
    Py_XDECREF(handle);
    return profiler;
}

static bool
is_last_context(PyThreadState *tstate)
{
    return last.thread_id == PyThreadState_GetID(tstate) &&
           last.context_version == context_version(tstate);
}

static Py_NO_INLINE Member *
look_for_member(State *state, PyThreadState *tstate)
{
    Profiler *profiler = current_profiler(state);
    Member *member = profiler ? find_member(profiler, current_context(tstate)) : NULL;
    if (profiler != NULL && member == NULL) {
        member = add_member(profiler, false);
    }
    else if (member != NULL && !member->name_is_final && !is_last_context(tstate)) {
        rename_member(profiler, member);
    }
    bool running = member != NULL && member->thread.enabled != NULL;
    Py_XDECREF(profiler); /* if it runs, this is not the last reference */
    last.epoch = state->members_epoch;
    last.thread_id = PyThreadState_GetID(tstate);
    last.context_version = context_version(tstate);
    return last.member = running ? member : NULL;
}

static Member *
current_member(State *state)
{
    PyThreadState *tstate = PyThreadState_Get();
    bool known = last.epoch == state->members_epoch && is_last_context(tstate);
    return likely(known) ? last.member : look_for_member(state, tstate);
}

static void
deliver_to(Delivery *delivery, Member *member)
{
    Thread *thread = &member->thread;
    *delivery = (Delivery){(Profiler *)Py_NewRef(thread->enabled), thread, threads_select(thread)};
    thread->uses++;
}

bool
contexts_begin(Delivery *delivery, State *state, Hook hook, Moment moment, PyObject *code)
{
    Member *member = current_member(state);
    if (member == NULL || (hook != HOOK_BEST && member->thread.enabled->hook != hook)) {
        return false;
    }
    deliver_to(delivery, member);
    member_before_event(member, moment, code);
    return true;
}

void
contexts_end(Delivery *delivery)
{
    if (!PyErr_Occurred()) {
        member_after_event((Member *)delivery->member);
    }
    thread_release(delivery->member);
    threads_select(delivery->outer);
    Py_DECREF(delivery->profiler);
}

void
contexts_switch(State *state, PyObject *from, PyObject *to)
{
    PyObject *context = PyObject_GetAttrString(from, "gr_context");
    bool shared = context == current_context(PyThreadState_Get());
    PyObject *handle = context && PyContext_CheckExact(context) && !shared
                           ? PyObject_CallMethod(context, "get", "(O)", state->context_variable)
                           : NULL;
    PyErr_Clear();
    Profiler *profiler = profiler_in(handle);
    Member *member = profiler ? find_member(profiler, context) : NULL;
    Delivery delivery;
    if (member != NULL) {
        deliver_to(&delivery, member);
        member_leaves_thread(member);
        contexts_end(&delivery);
    }
    Py_XDECREF(profiler);
    Py_XDECREF(handle);
    Py_XDECREF(context);
    if (contexts_begin(&delivery, state, HOOK_BEST, MOMENT_OTHER, NULL)) {
        if (shared) { /* as SQLAlchemy's greenlets do with their task's */
            event_switch(state->lane, from, to);
        }
        contexts_end(&delivery);
    }
}

int
contexts_join(Profiler *profiler)
{
    State *state = profiler->state;
    Profiler *outer = current_profiler(state);
    if (outer == profiler) {
        Py_DECREF(outer);
        return 0;
    }
    if (outer != NULL) { /* it will not hear its open calls return */
        world_stop();
        Member *member = find_member(outer, current_context(PyThreadState_Get()));
        if (member != NULL) {
            thread_detach(&member->thread);
        }
        world_start();
        Py_DECREF(outer);
    }
    bool is_new = !profiler_is_running(profiler);
    PyObject *handle = is_new ? PyCapsule_New(profiler, HANDLE, NULL) : Py_NewRef(profiler->handle);
    PyObject *token = handle ? PyContextVar_Set(state->context_variable, handle) : NULL;
    int status = token ? 0 : -1;
    if (token != NULL && is_new) {
        contexts_release(profiler);
        world_stop();
        PyCapsule_SetContext(handle, profiler);
        profiler->handle = Py_NewRef(handle);
        profiler->token = Py_NewRef(token);
        profiler->enabling_thread = PyThreadState_GetID(PyThreadState_Get());
        world_start();
    }
    Py_XDECREF(token);
    Py_XDECREF(handle);
    return status;
}

/* A new list of the task's running coroutines, innermost first. */
static PyObject *
running_coroutines(void)
{
    PyObject *frames = PyList_New(0);
    PyFrameObject *frame = (PyFrameObject *)Py_XNewRef(PyEval_GetFrame());
    while (frames != NULL && frame != NULL) {
        int flags = ((PyCodeObject *)frame_object_code(frame))->co_flags;
        if (flags & (CO_COROUTINE | CO_ASYNC_GENERATOR)) {
            list_append_new(&frames, Py_NewRef(frame));
        }
        else if (PyList_GET_SIZE(frames) > 0) {
            break;
        }
        Py_SETREF(frame, frames ? frame_caller(frame) : NULL);
        if (frame != NULL && PyList_GET_SIZE(frames) > 0 && frame_is_calling(frame)) {
            break; /* it does not await them, but has started an eager task */
        }
    }
    Py_XDECREF(frame);
    return frames;
}

void
contexts_start(Profiler *profiler)
{
    State *lane = profiler->state->lane;
    if (find_member(profiler, current_context(PyThreadState_Get())) != NULL) {
        return;
    }
    PyObject *frames = running_coroutines();
    PyErr_Clear();
    Member *member = add_member(profiler, true);
    if (member != NULL && member->thread.enabled != NULL && frames != NULL) {
        Delivery delivery;
        deliver_to(&delivery, member);
        for (Py_ssize_t i = PyList_GET_SIZE(frames); i-- > 0 && !PyErr_Occurred();) {
            PyFrameObject *frame = (PyFrameObject *)PyList_GET_ITEM(frames, i);
            if (profiler->options.chosen) {
                chosen_enter(lane, profiler->hook, frame_object_code(frame), frame, false);
            }
            else {
                event_enter_otherwise(lane, profiler->hook, CALLEE_CODE, frame_object_code(frame));
            }
        }
        contexts_end(&delivery);
    }
    Py_XDECREF(frames);
}

void
contexts_release(Profiler *profiler)
{
    world_stop();
    bool stopped = !profiler_is_running(profiler);
    PyObject *handle = stopped ? profiler->handle : NULL, *token = stopped ? profiler->token : NULL;
    if (handle != NULL) {
        PyCapsule_SetContext(handle, NULL);
        profiler->handle = profiler->token = NULL;
    }
    world_start();
    SavedError pending = error_save();
    PyObject *variable = profiler->state->context_variable, *current = NULL;
    /* That brings back a profiler that this one interrupted. In another context it fails. */
    if (token != NULL && variable != NULL && PyContextVar_Get(variable, NULL, &current) == 0 &&
        current == handle) {
        PyContextVar_Reset(variable, token);
        world_stop();
        members_expire(profiler->state);
        world_start();
    }
    error_restore(pending);
    Py_XDECREF(current);
    Py_XDECREF(token);
    Py_XDECREF(handle);
    sweep(profiler);
}
