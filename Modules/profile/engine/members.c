/* A wait is a call of <await>. A suspended task has no open calls, so those that it suspended in
 * are opened again for the time being, without being counted. */
#include "profile/engine/members.h"

#include "profile/engine/awaits.h"

#define lane_of(member) ((member)->thread.state)
#define await_key(member) callee_key(CALLEE_WHOLE, lane_of(member)->await_label)

static void
forget_waiters(Member *member)
{
    OpenCall *waiters = member->waiters;
    size_t count = member->waiter_count;
    member->waiters = NULL;
    member->waiter_count = 0;
    for (size_t i = 0; i < count; i++) {
        Py_DECREF(waiters[i].name);
    }
    PyMem_Free(waiters);
}

void
member_free(Member *member)
{
    forget_waiters(member);
    Py_XDECREF(member->context);
    Py_XDECREF(member->thread.name);
    PyMem_Free(member);
}

static void
note_waiters(Member *member)
{
    forget_waiters(member);
    const Track *track = member->thread.track;
    size_t count = track ? track_depth(track) : 0;
    member->waiters = count ? PyMem_Malloc(count * sizeof(OpenCall)) : NULL;
    const ProfilerContext *call = member->waiters ? track->top : NULL;
    for (member->waiter_count = call ? count : 0; call && count > 0; call = call->below) {
        member->waiters[--count] = open_call_of(track, call);
        Py_INCREF(call->function->name);
    }
}

static void
begin_wait(Member *member, size_t waiters)
{
    Thread *thread = &member->thread;
    thread_route(thread);
    if (thread->track == NULL) {
        return;
    }
    Ticks now = tracks_now(thread->recording, thread->track);
    for (member->reopened = 0; member->reopened < waiters &&
                               track_reopen(thread->track, member->waiters[member->reopened], now);
         member->reopened++) {
        track_uncount(thread->track);
    }
    member->is_waiting = true;
    event_enter_otherwise(lane_of(member), thread->recording->hook, CALLEE_WHOLE,
                          lane_of(member)->await_label);
    if (member->wait_is_counted && thread->track &&
        track_top_is(thread->track, await_key(member))) {
        track_uncount(thread->track);
    }
    member->wait_is_counted = true;
}

static void
end_wait(Member *member)
{
    Thread *thread = &member->thread;
    member->is_waiting = false;
    if (thread->track == NULL || !track_top_is(thread->track, await_key(member))) {
        return; /* the profiler was cleared */
    }
    event_leave_otherwise(lane_of(member), thread->recording->hook, CALLEE_WHOLE,
                          lane_of(member)->await_label, false);
    if (member->reopened > 0 && thread->track != NULL) {
        track_leave_all(thread->track, tracks_now(thread->recording, thread->track));
    }
}

static int
flags_of(PyObject *code)
{
    return code != NULL && PyCode_Check(code) ? ((PyCodeObject *)code)->co_flags : 0;
}

void
member_before_event(Member *member, Moment moment, PyObject *code)
{
    int flags = member->is_enabler && moment != MOMENT_OTHER ? flags_of(code) : 0;
    bool is_coroutine = flags & (CO_COROUTINE | CO_ITERABLE_COROUTINE | CO_ASYNC_GENERATOR);
    bool may_yield = moment == MOMENT_LEAVE && (is_coroutine || flags & CO_GENERATOR);
    if (member->phase != TASK_RUNNING && may_yield &&
        (member->phase == TASK_UNWINDING || member->is_waiting)) {
        return; /* the next frame out, recorded or not */
    }
    if (member->is_waiting) {
        end_wait(member);
    }
    /* The event loop's own code can run in a suspended task's context, to schedule it. */
    if (member->phase == TASK_UNWINDING || (moment == MOMENT_ENTER && is_coroutine)) {
        member->phase = TASK_RUNNING;
    }
    if (member->phase == TASK_RUNNING && may_yield && is_coroutine && member->thread.enabled &&
        awaits_step(member->thread.enabled, code, false).kind == STEP_AWAIT) {
        note_waiters(member);
        member->phase = TASK_UNWINDING;
        member->wait_is_counted = false;
    }
}

void
member_after_event(Member *member)
{
    const Track *track = member->thread.track;
    if (member->phase != TASK_RUNNING && !member->is_waiting &&
        (track == NULL || !track_has_open_calls(track))) {
        member->phase = TASK_SUSPENDED;
        begin_wait(member, member->waiter_count);
    }
}

void
member_leaves_thread(Member *member)
{
    const Track *track = member->thread.track;
    if (!member->is_waiting && (member->is_enabler || (track && track_has_open_calls(track)))) {
        member->wait_is_counted = false;
        begin_wait(member, 0);
    }
}
