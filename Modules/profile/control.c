#include "profile/control.h"

#include "profile/hooks/c_calls.h"
#include "profile/engine/events.h"
#include "profile/hooks/greenlets.h"
#include "profile/hooks/hooks.h"
#include "profile/engine/tracks.h"

/* One operation on the calling thread. What it calls in Python is hidden from every profiler. */
typedef struct {
    Thread *thread;
    PyThreadState *tstate;
} Operation;

static bool
operation_begin(Operation *operation, State *state)
{
    *operation = (Operation){thread_acquire(state), PyThreadState_Get()};
    if (operation->thread == NULL) {
        PyErr_NoMemory();
        return false;
    }
    PyThreadState_EnterTracing(operation->tstate);
    c_calls_catch_up(operation->thread);
    return true;
}

static void
operation_end(Operation *operation)
{
    PyThreadState_LeaveTracing(operation->tstate);
    thread_release(operation->thread);
}

/* Hooks are changed in many steps, with audit hooks between them, so one thread does it at a time.
 * The lock names its holder, so that it can be freed if that thread vanishes in a fork. Returns
 * false if the calling thread holds it already. */
static bool
hooks_lock(Thread *thread)
{
    Thread *holder = NULL;
    while (!atomic_compare_exchange_strong(&thread->state->changing_hooks, &holder, thread)) {
        if (holder == thread) {
            return false;
        }
        if (runtime_is_finalizing()) {
            continue; /* the holder will never run again, so take its place */
        }
        holder = NULL;
        PyThreadState *tstate = PyEval_SaveThread();
        clock_pause();
        PyEval_RestoreThread(tstate);
    }
    return true;
}

static int
hooks_lock_or_refuse(Thread *thread)
{
    if (!hooks_lock(thread)) {
        PyErr_SetString(PyExc_RuntimeError, "cannot enable profiler while hooks are being changed");
        return -1;
    }
    return 0;
}

/* Returns whether the thread held the lock. */
static bool
hooks_unlock(Thread *thread)
{
    return atomic_compare_exchange_strong(&thread->state->changing_hooks, &thread, NULL);
}

/* A hook that stays costs time but records nothing, so a failure here is not the caller's problem.
 */
static void
hooks_trim(Thread *thread)
{
    SavedError pending = error_save();
    if (setprofile_trim(thread) < 0) {
        PyErr_WriteUnraisable(thread->state->module);
    }
    if (monitoring_trim(thread->state) < 0) {
        PyErr_WriteUnraisable(thread->state->module);
    }
    error_restore(pending);
}

static void
hooks_lock_and_trim(Thread *thread)
{
    if (hooks_lock(thread)) {
        hooks_trim(thread);
        hooks_unlock(thread);
    }
}

/* Replaces HOOK_BEST in `options` with the hook that it installed. */
static int
hooks_install(Profiler *profiler, Thread *thread, Options *options)
{
    State *state = profiler->state;
    bool may_use_frames = options->hook == HOOK_BEST || options->hook == HOOK_FRAMES;
    if (may_use_frames && frames_can_serve(state, options)) {
        /* Asked now, because a hand-over cannot take no for an answer. */
        if (PySys_Audit("sys.setprofile", NULL) < 0) {
            return -1;
        }
        bool handed_over = profiler->running && profiler->active.hook != HOOK_FRAMES;
        if (!handed_over && frames_can_serve(state, options)) { /* the audit ran code */
            frames_install(thread);
            options->hook = HOOK_FRAMES;
            return 0;
        }
    }
    if (options->hook == HOOK_FRAMES) {
        frames_hand_over(state);
    }
    if (options->hook != HOOK_SETPROFILE) {
        int installed = monitoring_install(state, options->builtins);
        if (installed != 0) {
            options->hook = HOOK_MONITORING;
            return installed < 0 ? -1 : 0;
        }
        if (options->hook == HOOK_MONITORING) {
            PyErr_SetString(PyExc_ValueError, "another tool holds sys.monitoring's profiler id");
            return -1;
        }
    }
    options->hook = HOOK_SETPROFILE;
    return setprofile_install(profiler, options->all_threads);
}

/* The next four functions need the world stopped. */

static void
apply_flags(Profiler *profiler, bool subcalls, bool builtins)
{
    profiler->options.subcalls = subcalls;
    profiler->options.builtins = builtins;
    profiler->hid_builtins |= profiler->running && !builtins;
    for (Track *track = profiler->tracks; track != NULL; track = track->next) {
        track->subcalls = subcalls;
        track->builtins = builtins;
    }
    track_caches_expire(profiler->state);
}

static void
start_running(Profiler *profiler)
{
    Profiler **link = &profiler->state->running;
    while (*link != NULL) {
        link = &(*link)->newer;
    }
    *link = (Profiler *)Py_NewRef(profiler);
    profiler->running = true;
    c_calls_follow(profiler->state);
    counter_rate_start(&profiler->rate, &profiler->state->counter_measured);
}

/* The caller takes over the reference that the list of running profilers held. */
static void
stop_running(Profiler *profiler)
{
    State *state = profiler->state;
    threads_detach_from(profiler);
    for (Thread *thread = state->threads; thread != NULL; thread = thread->next) {
        if (thread->enabled == profiler) {
            thread->enabled = NULL;
        }
    }
    Profiler **link = &state->running;
    while (*link != profiler) {
        link = &(*link)->newer;
    }
    *link = profiler->newer;
    profiler->newer = NULL;
    profiler->running = false;
    c_calls_follow(state);
    counter_rate_stop(&profiler->rate, &state->counter_measured);
    frames_trim(state);
}

/* Takes the thread out of the profiler that was enabled on it. Returns whether that leaves the
 * profiler with no thread to record. */
static bool
leave_enabled(Thread *thread)
{
    const Profiler *profiler = thread->enabled;
    thread->enabled = NULL;
    if (profiler->active.all_threads) {
        return false;
    }
    thread_detach(thread);
    for (const Thread *other = thread->state->threads; other != NULL; other = other->next) {
        if (other->enabled == profiler) {
            return false;
        }
    }
    return true;
}

/* Returns, as a new reference, the profiler that the thread recorded into before, if another. */
static Profiler *
start_on_thread(Profiler *profiler, Thread *thread, Options options, bool subcalls, bool builtins)
{
    Profiler *previous = NULL;
    world_stop();
    if (thread->recording != NULL && thread->recording != profiler) {
        previous = (Profiler *)Py_NewRef(thread->recording);
        thread_detach(thread);
    }
    if (!profiler->running) {
        start_running(profiler);
    }
    profiler->active = options;
    apply_flags(profiler, subcalls, builtins);
    thread->enabled = profiler;
    world_start();
    return previous;
}

static int
enable(Profiler *profiler, Thread *thread, bool subcalls, bool builtins, Profiler **previous)
{
    if (thread->enabled != NULL && thread->enabled != profiler) {
        PyErr_SetString(PyExc_ValueError, "another profiler is already enabled on this thread");
        return -1;
    }
    /* Once builtins are on, their events keep coming, so that the open ones are seen to return. */
    Options options = profiler->running ? profiler->active : profiler->options;
    options.builtins = builtins || (profiler->running && options.builtins);
    if (hooks_install(profiler, thread, &options) < 0) {
        hooks_trim(thread);
        return -1;
    }
    bool was_running = profiler->running;
    *previous = start_on_thread(profiler, thread, options, subcalls, builtins);
    if (!was_running && options.hook == HOOK_SETPROFILE && options.all_threads) {
        setprofile_spread(profiler);
    }
    return 0;
}

int
control_enable(Profiler *profiler, bool subcalls, bool builtins)
{
    Operation operation;
    if (!operation_begin(&operation, profiler->state)) {
        return -1;
    }
    Profiler *previous = NULL;
    int status = hooks_lock_or_refuse(operation.thread);
    if (status == 0) {
        status = enable(profiler, operation.thread, subcalls, builtins, &previous);
        hooks_unlock(operation.thread);
    }
    if (previous != NULL) {
        events_close_abandoned(previous, operation.thread);
        Py_DECREF(previous);
    }
    if (status == 0) {
        greenlets_look(operation.thread, NULL);
        greenlets_watch(operation.thread);
        thread_route(operation.thread); /* now, so that the first call does not pay for it */
    }
    operation_end(&operation);
    return status;
}

static int
refuse_in_timer(const Profiler *profiler, const Thread *thread, const char *verb)
{
    if (thread->in_timer_of == profiler) {
        PyErr_Format(PyExc_RuntimeError, "cannot %s profiler in external timer", verb);
        return -1;
    }
    return 0;
}

static void
disable(Profiler *profiler, Thread *thread)
{
    frames_check(profiler->state);
    world_stop();
    bool own_thread_only = thread->enabled == profiler && !profiler->active.all_threads;
    bool stop = own_thread_only ? leave_enabled(thread) : profiler->running;
    if (stop) {
        stop_running(profiler);
    }
    world_start();
    events_close_abandoned(profiler, thread);
    hooks_lock_and_trim(thread);
    if (thread_profiler(thread) == NULL) {
        greenlets_unwatch(thread);
    }
    control_report_loss(profiler);
    if (stop) {
        Py_DECREF(profiler);
    }
}

int
control_disable(Profiler *profiler)
{
    Operation operation;
    if (!operation_begin(&operation, profiler->state)) {
        return -1;
    }
    int status = refuse_in_timer(profiler, operation.thread, "disable");
    if (status == 0 && profiler->running) {
        disable(profiler, operation.thread);
    }
    operation_end(&operation);
    return status;
}

int
control_clear(Profiler *profiler)
{
    Operation operation;
    if (!operation_begin(&operation, profiler->state)) {
        return -1;
    }
    int status = refuse_in_timer(profiler, operation.thread, "clear");
    if (status == 0) {
        world_stop();
        threads_detach_from(profiler); /* each gets a new track at its next event */
        Track *tracks = profiler->tracks;
        profiler->tracks = NULL;
        profiler->node_budget.used = 0;
        profiler->hid_builtins = profiler->running && !profiler->options.builtins;
        world_start();
        track_free(tracks);
    }
    operation_end(&operation);
    return status;
}

/* Subscribes a running profiler to the calls of builtins, without enabling it on this thread. */
static int
start_builtin_events(Profiler *profiler)
{
    Operation operation;
    if (!operation_begin(&operation, profiler->state)) {
        return -1;
    }
    int status = hooks_lock_or_refuse(operation.thread);
    if (status == 0) {
        if (profiler->running && profiler->active.hook == HOOK_MONITORING) {
            status = monitoring_install(profiler->state, true) < 0 ? -1 : 0;
        }
        world_stop();
        profiler->active.builtins |= status == 0;
        world_start();
        hooks_unlock(operation.thread);
    }
    operation_end(&operation);
    return status;
}

int
control_configure(Profiler *profiler, Options options, PyObject *timer, double timeunit)
{
    PyObject *old_timer = NULL;
    world_stop();
    const Options *old = &profiler->options;
    if (options.cpu_clock != old->cpu_clock && profiler->tracks != NULL) {
        world_start();
        PyErr_SetString(PyExc_ValueError,
                        "cannot mix CPU time with another clock's: disable() and clear() first");
        return -1;
    }
    if (timer != profiler->timer || timeunit != profiler->timeunit ||
        options.cpu_clock != old->cpu_clock) {
        threads_detach_from(profiler);
        tracks_seal(profiler);
        old_timer = profiler->timer;
        profiler->timer = Py_XNewRef(timer);
        profiler->timeunit = timeunit;
    }
    if (options_need_tree(&options) != options_need_tree(old) || options.awaits != old->awaits) {
        threads_detach_from(profiler);
    }
    profiler->node_budget.limit = (size_t)options.max_nodes;
    TimeSource builtin = options.cpu_clock ? SOURCE_CPU : profiler->state->default_source;
    profiler->source = timer ? SOURCE_TIMER : builtin;
    PyObject *old_costs = NULL;
    if (!profiler->running &&
        profiler->tracks == NULL) { /* the next enable() measures them again */
        old_costs = profiler->costs;
        profiler->costs = NULL;
    }
    profiler->options = options;
    apply_flags(profiler, options.subcalls, options.builtins);
    if (profiler->running && profiler->active.hook == HOOK_FRAMES &&
        (options.builtins || options.awaits)) {
        frames_hand_over(profiler->state);
    }
    bool needs_events = profiler->running && options.builtins && !profiler->active.builtins;
    world_start();
    Py_XDECREF(old_timer);
    Py_XDECREF(old_costs);
    return needs_events ? start_builtin_events(profiler) : 0;
}

static bool
take_flag(atomic_bool *flag)
{
    return *flag && atomic_exchange(flag, false);
}

void
control_report_loss(Profiler *profiler)
{
    bool lost = take_flag(&profiler->lost_calls);
    if (take_flag(&profiler->node_budget.starved) || lost) {
        PyErr_SetString(PyExc_MemoryError, "fastlsprof ran out of memory and missed some calls");
        PyErr_WriteUnraisable((PyObject *)profiler);
    }
    if (take_flag(&profiler->displaced)) {
        PyErr_SetString(PyExc_RuntimeError,
                        "another tool took over frame evaluation, so fastlsprof may have missed "
                        "some calls; use hook='setprofile' beside that tool");
        PyErr_WriteUnraisable((PyObject *)profiler);
    }
}

void
control_thread_exited(Thread *thread)
{
    State *state = thread->state;
    bool vanished = thread->id != PyThreadState_GetID(PyThreadState_Get());
    bool held_lock = hooks_unlock(thread);
    world_stop();
    Profiler *enabled = thread->enabled;
    bool stop = enabled != NULL && leave_enabled(thread);
    if (stop) {
        stop_running(enabled);
    }
    if (vanished) {
        thread_detach(thread);
        thread->pins = 0;
    }
    else if (thread->track != NULL) { /* returns go unseen once the hook is taken away */
        track_leave_all(thread->track, tracks_now(thread->recording, thread->track));
    }
    thread->exited = true;
    track_caches_expire(state);
    world_start();
    Operation operation;
    if ((stop || held_lock) && operation_begin(&operation, state)) {
        if (stop) {
            events_close_abandoned(enabled, operation.thread);
        }
        /* Threads vanish together. If another of them holds the lock, its turn here is to come. */
        if (!vanished || state->changing_hooks == NULL) {
            hooks_lock_and_trim(operation.thread);
        }
        operation_end(&operation);
    }
    PyErr_Clear();
    if (stop) {
        Py_DECREF(enabled);
    }
}

void
control_stop_all(State *state)
{
    for (Profiler *profiler; (profiler = state->running) != NULL;) {
        stop_running(profiler);
        Py_DECREF(profiler);
    }
}
