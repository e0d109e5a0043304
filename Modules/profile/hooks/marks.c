/* timeline=True: hears of the scopes that the main interpreter's threads mark with the GIL held. */
#include "profile/hooks/hooks.h"

static _Atomic(State *) served;

static void
on_mark(MarkStep step, RegionKey owner, const Mark *mark)
{
    PyThreadState *tstate = Py_IsInitialized() ? attached_thread_state() : NULL;
    State *state = served;
    if (tstate == NULL || state == NULL || thread_state_is_tracing(tstate) ||
        PyThreadState_GetInterpreter(tstate) != PyInterpreterState_Main()) {
        return;
    }
    PyObject *module = Py_NewRef(state->module);
    SavedError pending = error_save();
    PyThreadState_EnterTracing(tstate);
    /* Each task and greenlet has a context, but a thread's is made only when it is first needed. */
    if (current_context(tstate) == NULL) {
        Py_XDECREF(PyContext_CopyCurrent());
    }
    const void *task = current_context(tstate);
    Delivery delivery;
    if (task != NULL) {
        event_mark(state, task, step, owner, mark);
    }
    if (task != NULL && state->in_contexts > 0 &&
        contexts_begin(&delivery, state, HOOK_BEST, MOMENT_OTHER, NULL)) {
        event_mark(state->lane, task, step, owner, mark);
        contexts_end(&delivery);
    }
    PyThreadState_LeaveTracing(tstate);
    Py_DECREF(module);
    error_restore(pending);
}

static void
follow(State *state)
{
    bool wanted = timeline_is_on(state);
    if (wanted && PyInterpreterState_Get() == PyInterpreterState_Main()) {
        served = state;
        mark_listener = on_mark;
    }
    else if (!wanted && atomic_load_explicit(&served, memory_order_relaxed) == state) {
        mark_listener = NULL;
        served = NULL;
    }
}

const HookOperations marks_hook = {.follow = follow};
