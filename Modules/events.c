#include "events.h"

#include "thread_name.h"
#include "tracks.h"

/* A timer, and making a label, let other code run, which may stop or clear the profiler. So each
 * step that does so is followed by a check that the thread is still on the track it started with.
 */
typedef struct {
    Thread *thread;
    Profiler *profiler; /* owned */
    Track *track;
} Event;

static bool
event_begin(Event *event, State *state, Hook hook)
{
    Thread *thread = thread_acquire(state);
    if (thread == NULL) {
        for (Profiler *profiler = state->running; profiler != NULL; profiler = profiler->newer) {
            if (profiler->active.all_threads) {
                profiler->lost_calls = true;
            }
        }
        return false;
    }
    thread_route(thread);
    if (thread->track == NULL || thread->recording->active.hook != hook) {
        thread_release(thread);
        return false;
    }
    *event = (Event){thread, (Profiler *)Py_NewRef(thread->recording), thread->track};
    return true;
}

static void
event_end(Event *event)
{
    thread_release(event->thread);
    Py_DECREF(event->profiler);
}

static bool
event_is_current(const Event *event)
{
    return event->thread->track == event->track;
}

static TimerReading
call_timer(Profiler *profiler, PyObject *timer, Thread *thread)
{
    Profiler *outer = thread->in_timer_of;
    thread->in_timer_of = profiler;
    TimerReading reading = timer_read(timer, profiler->timeunit > 0);
    thread->in_timer_of = outer;
    return reading;
}

/* Moves the track's timeline to now, if it has one. Returns whether the event is still current. */
static bool
event_read_timer(const Event *event)
{
    if (event_is_current(event) && event->profiler->source == SOURCE_TIMER) {
        PyObject *timer = Py_NewRef(event->profiler->timer);
        TimerReading reading = call_timer(event->profiler, timer, event->thread);
        if (event_is_current(event) && !timeline_advance(&event->track->timeline, reading)) {
            timer_report_overflow(timer);
        }
        Py_DECREF(timer);
    }
    return event_is_current(event);
}

static PyObject *
name_of(const Event *event, CalleeKind kind, PyObject *callee)
{
    if (kind == CALLEE_CODE) {
        return Py_NewRef(callee);
    }
    const State *state = event->thread->state;
    if (builtin_key(callee) == state->disable_key) {
        return Py_NewRef(state->disable_label);
    }
    const Entry *known = track_find_entry(event->track, builtin_key(callee));
    PyObject *label = known ? Py_NewRef(known->name) : builtin_label(callee);
    if (label == NULL) {
        PyErr_Clear();
    }
    return label;
}

/* A thread that we met as it started has no name yet, and once it has ended, it has none any more.
 * So its name is looked up whenever it calls something new, which it does at both ends of its life.
 */
static void
note_thread_name(const Event *event, const void *key)
{
    Track *track = event->track;
    if (event->thread->enabled ? track->entries.count == 0 : !track_find_entry(track, key)) {
        PyObject *name = thread_name(event->thread->state);
        if (name != NULL && event_is_current(event)) {
            Py_XSETREF(track->thread_name, Py_NewRef(name));
        }
        Py_XDECREF(name);
    }
}

static void
enter(const Event *event, CalleeKind kind, PyObject *callee)
{
    Track *track = event->track;
    PyObject *name = name_of(event, kind, callee);
    if (event_is_current(event)) {
        note_thread_name(event, callee_key(kind, callee));
    }
    if (event_read_timer(event)) {
        Subentry *subentry =
            name ? track_prepare_call(track, callee_key(kind, callee), name) : NULL;
        Ticks now = tracks_now(event->profiler, track);
        if (subentry != NULL) {
            track_enter(track, subentry, now);
        }
        else { /* with a call missing from the stack, its return could be taken for another's */
            track_leave_all(track, now);
            event->profiler->lost_calls = true;
        }
    }
    Py_XDECREF(name);
}

void
event_enter_generally(State *state, Hook hook, CalleeKind kind, PyObject *callee)
{
    Event event;
    if (event_begin(&event, state, hook)) {
        if (kind == CALLEE_CODE || event.track->builtins) {
            enter(&event, kind, callee);
        }
        event_end(&event);
    }
}

/* A call that began before recording is not open. A Python call can be open but not on top, if the
 * returns above it went unseen while another tool had the hook. */
static bool
is_open(const Track *track, CalleeKind kind, const void *key)
{
    if (track_top_is(track, key)) {
        return true;
    }
    const Entry *entry = kind == CALLEE_CODE ? track_find_entry(track, key) : NULL;
    return entry != NULL && entry->recursion.level > 0;
}

void
event_leave_generally(State *state, Hook hook, CalleeKind kind, PyObject *callee)
{
    Event event;
    if (!event_begin(&event, state, hook)) {
        return;
    }
    Track *track = event.track;
    const void *key = callee_key(kind, callee);
    if (is_open(track, kind, key) && event_read_timer(&event)) {
        Ticks now = tracks_now(event.profiler, track);
        for (bool found = false; !found && track_has_open_calls(track);) {
            found = track_top_is(track, key);
            track_leave(track, now);
        }
    }
    event_end(&event);
}

void
events_close_abandoned(Profiler *profiler, Thread *caller)
{
    for (bool more = profiler->source == SOURCE_TIMER; more;) {
        world_stop();
        PyObject *timer = tracks_find_abandoned(profiler) ? Py_XNewRef(profiler->timer) : NULL;
        world_start();
        if (timer == NULL) {
            break;
        }
        TimerReading reading = call_timer(profiler, timer, caller);
        bool in_range = true;
        world_stop();
        Track *track = tracks_find_abandoned(profiler);
        more = track != NULL;
        if (more) {
            in_range = timeline_advance(&track->timeline, reading);
            track_leave(track, track->timeline.now);
        }
        world_start();
        if (!in_range) {
            timer_report_overflow(timer);
        }
        Py_DECREF(timer);
    }
}
