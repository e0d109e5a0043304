/* A wait is recorded as a call of <await>. A suspended task has no open calls, so the calls that it
 * suspended in are reopened, uncounted, for <await> to stand under. */
#include "profile/context/context_thread.h"

#include "profile/engine/awaits.h"

#define state_of(self) ((self)->base.state)
#define await_key(self) callee_key(CALLEE_OPAQUE, state_of(self)->await_label)

static void
forget_waiters(ContextThread *self)
{
    OpenCall *waiters = self->waiters;
    size_t count = self->waiter_count;
    self->waiters = NULL;
    self->waiter_count = 0;
    for (size_t i = 0; i < count; i++) {
        Py_DECREF(waiters[i].name);
    }
    PyMem_Free(waiters);
}

void
context_thread_free(ContextThread *self)
{
    forget_waiters(self);
    Py_XDECREF(self->context);
    Py_XDECREF(self->base.name);
    PyMem_Free(self);
}

static void
note_waiters(ContextThread *self)
{
    forget_waiters(self);
    const Track *track = self->base.track;
    size_t count = track ? track_depth(track) : 0;
    self->waiters = count ? PyMem_Malloc(count * sizeof(OpenCall)) : NULL;
    const ProfilerContext *call = self->waiters ? track->top : NULL;
    for (self->waiter_count = call ? count : 0; call && count > 0; call = call->below) {
        self->waiters[--count] = open_call_of(track, call);
        Py_INCREF(call->function->name);
    }
}

static void
begin_wait(ContextThread *self, size_t waiters)
{
    Thread *thread = &self->base;
    thread_route(thread);
    if (thread->track == NULL) {
        return;
    }
    Ticks now = tracks_now(thread->recording, thread->track);
    for (self->reopened = 0; self->reopened < waiters &&
                             track_reopen(thread->track, self->waiters[self->reopened], now);
         self->reopened++) {
        track_uncount(thread->track);
    }
    self->is_waiting = true;
    event_enter_otherwise(state_of(self), thread->recording->hook, CALLEE_OPAQUE,
                          state_of(self)->await_label);
    if (self->wait_is_counted && thread->track && track_top_is(thread->track, await_key(self))) {
        track_uncount(thread->track);
    }
    self->wait_is_counted = true;
}

static void
end_wait(ContextThread *self)
{
    Thread *thread = &self->base;
    self->is_waiting = false;
    if (thread->track == NULL || !track_top_is(thread->track, await_key(self))) {
        return; /* the profiler was cleared */
    }
    event_leave_otherwise(state_of(self), thread->recording->hook, CALLEE_OPAQUE,
                          state_of(self)->await_label, false);
    if (self->reopened > 0 && thread->track != NULL) {
        track_leave_all(thread->track, tracks_now(thread->recording, thread->track));
    }
}

static int
flags_of(PyObject *code)
{
    return code != NULL && PyCode_Check(code) ? ((PyCodeObject *)code)->co_flags : 0;
}

void
context_thread_before_event(ContextThread *self, Moment moment, PyObject *code)
{
    int flags = self->is_enabler && moment != MOMENT_OTHER ? flags_of(code) : 0;
    bool is_coroutine = flags & (CO_COROUTINE | CO_ITERABLE_COROUTINE | CO_ASYNC_GENERATOR);
    bool may_yield = moment == MOMENT_LEAVE && (is_coroutine || flags & CO_GENERATOR);
    if (self->phase != TASK_RUNNING && may_yield &&
        (self->phase == TASK_UNWINDING || self->is_waiting)) {
        return; /* the next coroutine out is yielding too */
    }
    if (self->is_waiting) {
        end_wait(self);
    }
    /* The event loop's own code can run in a suspended task's context, to schedule it. */
    if (self->phase == TASK_UNWINDING || (moment == MOMENT_ENTER && is_coroutine)) {
        self->phase = TASK_RUNNING;
    }
    if (self->phase == TASK_RUNNING && may_yield && is_coroutine && self->base.enabled &&
        awaits_step(self->base.enabled, code, false).kind == STEP_AWAIT) {
        note_waiters(self);
        self->phase = TASK_UNWINDING;
        self->wait_is_counted = false;
    }
}

void
context_thread_wait_if_unwound(ContextThread *self)
{
    const Track *track = self->base.track;
    if (!self->is_waiting && (track == NULL || !track_has_open_calls(track))) {
        self->phase = TASK_SUSPENDED;
        begin_wait(self, self->waiter_count);
    }
}

void
context_thread_park(ContextThread *self)
{
    const Track *track = self->base.track;
    if (!self->is_waiting && (self->is_enabler || (track && track_has_open_calls(track)))) {
        self->wait_is_counted = false;
        begin_wait(self, 0);
    }
}
