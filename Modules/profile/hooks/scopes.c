/* timeline=True: receives the scopes that threads of the main interpreter enter with the GIL. */
#include "profile/hooks/hooks.h"

static _Atomic(State *) served;

static void
on_scope(ScopeEvent event, ScopeKey owner, const ScopeInfo *info)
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
    /* A task or greenlet is known by its context. A thread has none until it first needs one. */
    if (current_context(tstate) == NULL) {
        Py_XDECREF(PyContext_CopyCurrent());
    }
    const void *task = current_context(tstate);
    if (task != NULL) {
        DELIVER(to, state, HOOK_BEST, event_scope(to, task, event, owner, info));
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
        scope_listener = on_scope;
    }
    else if (!wanted && atomic_load_explicit(&served, memory_order_relaxed) == state) {
        scope_listener = NULL;
        served = NULL;
    }
}

const HookOperations scopes_hook = {.follow = follow};
