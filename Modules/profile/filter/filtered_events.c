#include "profile/filter/filtered_events.h"

#include "compat/frames.h"
#include "profile/filter/callees.h"
#include "profile/filter/filter.h"

/* The calling thread's record, if this hook records it. It is valid until other code runs. */
static Thread *
recorded_thread(State *state, Hook hook)
{
    if (likely(cached_track(state, hook))) {
        return track_cache_of(state)->thread;
    }
    Thread *thread = thread_is_idle(state) ? NULL : thread_acquire(state);
    if (thread == NULL) {
        return NULL;
    }
    state->upcalls->before_event(thread);
    thread_route(thread);
    thread_release(thread);
    return thread->track != NULL && thread->recording->hook == hook ? thread : NULL;
}

Profiler *
filtered_profiler(State *state, Hook hook)
{
    const Thread *thread = recorded_thread(state, hook);
    return thread != NULL && thread->recording->filter != NULL ? thread->recording : NULL;
}

/* The track, if the call on top is an opaque callee of that name, or with NULL, of any name. */
static Track *
track_in_opaque_call(State *state, Hook hook, PyObject *name)
{
    const Thread *thread = recorded_thread(state, hook);
    if (thread == NULL || !track_has_open_calls(thread->track)) {
        return NULL;
    }
    name = name ? name : thread->track->top->function->name;
    return track_top_is(thread->track, callee_key(CALLEE_OPAQUE, name)) ? thread->track : NULL;
}

static Py_NO_INLINE bool
ask_about_new_code(Thread *thread, PyObject *code, PyFrameObject *frame)
{
    frame = frame ? frame : PyEval_GetFrame();
    if (frame == NULL || frame_object_code(frame) != code) { /* compiled code can send events */
        return false;
    }
    Profiler *profiler = (Profiler *)Py_NewRef(thread->recording);
    thread->uses++;
    thread->state->upcalls->on_new_function(thread, code);
    thread_release(thread);
    bool included = filter_includes_frame(profiler, frame);
    Py_DECREF(profiler);
    return included;
}

bool
filtered_includes(State *state, Hook hook, PyObject *code, PyFrameObject *frame)
{
    Thread *thread = recorded_thread(state, hook);
    if (thread == NULL) {
        return false;
    }
    const PyObject *answer = filter_recall(thread->recording, IS_INCLUDED, code);
    return likely(answer) ? answer == Py_True : ask_about_new_code(thread, code, frame);
}

static void
enter_included(State *state, Hook hook, PyObject *code, PyFrameObject *frame)
{
    event_enter_otherwise(state, hook, CALLEE_CODE, code);
    const Thread *thread = code_can_be_resumed(code) ? recorded_thread(state, hook) : NULL;
    if (thread == NULL || thread->track->lines == NULL) {
        return;
    }
    frame = frame ? frame : PyEval_GetFrame(); /* may start a collection */
    thread = recorded_thread(state, hook);
    if (frame && thread && thread->track->lines && track_top_is(thread->track, code)) {
        lines_resume(thread->track->lines, thread->track->top, PyFrame_GetLineNumber(frame));
    }
}

/* Operators, properties and imports do not count as calls, because sys.monitoring cannot tell what
 * they will run. Their time stays with the caller on every hook, so that the hooks agree. */
static bool
is_called_by_included_code(State *state, Hook hook, PyFrameObject *frame)
{
    PyObject *code = frame_object_code(frame), *name = ((PyCodeObject *)code)->co_name;
    bool special = PyUnicode_GET_LENGTH(name) > 2 && PyUnicode_READ_CHAR(name, 0) == '_' &&
                   PyUnicode_READ_CHAR(name, 1) == '_';
    PyFrameObject *caller = frame_caller(frame);
    bool called = caller != NULL &&
                  (code_can_be_resumed(code) ? !special : frame_is_calling(caller)) &&
                  filtered_includes(state, hook, frame_object_code(caller), caller);
    Py_XDECREF(caller);
    return called;
}

void
filtered_enter_opaque(State *state, Hook hook, PyObject *name, const void *token)
{
    event_enter_otherwise(state, hook, CALLEE_OPAQUE, name);
    Track *track = track_in_opaque_call(state, hook, name);
    if (track != NULL) {
        track->top->builtin = token;
    }
}

void
filtered_enter(State *state, Hook hook, PyObject *code, PyFrameObject *frame, bool may_get_row)
{
    if (filtered_includes(state, hook, code, frame)) {
        enter_included(state, hook, code, frame);
        return;
    }
    const Thread *thread = may_get_row && !PyErr_Occurred() ? recorded_thread(state, hook) : NULL;
    if (thread == NULL ||
        (track_has_open_calls(thread->track) && !entry_is_code(thread->track->top->function))) {
        return;
    }
    Profiler *profiler = (Profiler *)Py_NewRef(thread->recording);
    frame = frame ? frame : PyEval_GetFrame();
    if (frame && frame_object_code(frame) == code &&
        is_called_by_included_code(state, hook, frame)) {
        PyObject *name = callee_name_of_frame(profiler, frame);
        if (!PyErr_Occurred()) {
            filtered_enter_opaque(state, hook, name, frame);
        }
        Py_DECREF(name);
    }
    Py_DECREF(profiler);
}

static bool
leave_opaque(State *state, Hook hook, const void *token, bool raised)
{
    const Track *track = track_in_opaque_call(state, hook, NULL);
    if (track == NULL || track->top->builtin != token) {
        return false;
    }
    PyObject *name = Py_NewRef(track->top->function->name);
    event_leave_otherwise(state, hook, CALLEE_OPAQUE, name, raised);
    Py_DECREF(name);
    return true;
}

bool
filtered_leave(State *state, Hook hook, PyObject *code, PyFrameObject *frame, bool raised)
{
    const Thread *thread = recorded_thread(state, hook);
    if (thread == NULL) {
        return false;
    }
    if (track_top_is(thread->track, code) ||
        filter_recall(thread->recording, IS_INCLUDED, code) == Py_True) {
        event_leave_otherwise(state, hook, CALLEE_CODE, code, raised);
        return false;
    }
    if (frame == NULL && track_in_opaque_call(state, hook, NULL) != NULL) {
        frame = PyEval_GetFrame();
    }
    return frame && frame_object_code(frame) == code && leave_opaque(state, hook, frame, raised);
}

void
filtered_catch_up(State *state, Hook hook, PyObject *code)
{
    const Thread *thread =
        filtered_includes(state, hook, code, NULL) ? recorded_thread(state, hook) : NULL;
    /* An outer call of the same code can be on top only if the hook gets this code's events. */
    if (thread != NULL && !track_top_is(thread->track, code)) {
        enter_included(state, hook, code, NULL);
    }
}

void
filtered_leave_opaque(State *state, Hook hook, PyObject *callable)
{
    leave_opaque(state, hook, callable, false);
}
