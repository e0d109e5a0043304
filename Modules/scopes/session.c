#include "scopes/session.h"

#include "os/lifetime.h"

_Atomic SessionClock session_clock;
_Atomic Ticks session_manual_time;

static Lifetime lifetime;
static Lock lock; /* guards what follows */
static Log *logs; /* newest first */
static size_t ended_count;
static uint64_t last_serial;
static NodeBudget budget;
static CounterRate rate;
static ClockPair counter_measured;

static _Thread_local Log *own_log;

static const void *
same_key(const void *key, const void *Py_UNUSED(context))
{
    return key;
}

static void
discard(Log *log)
{
    Log **link = &logs;
    while (*link != log) {
        link = &(*link)->next;
    }
    *link = log->next;
    log_reset(log);
    free(log);
}

static bool
fold(Log *log)
{
    Log *sum = logs;
    while (sum != NULL && sum->serial != OTHER_TRACKS) {
        sum = sum->next;
    }
    if (sum == NULL) {
        log->serial = OTHER_TRACKS;
        return false;
    }
    Node **counterparts = (Node **)calloc(log->tree.nodes.count + 1, sizeof(Node *));
    if (counterparts == NULL) {
        return false;
    }
    tree_absorb(&sum->tree, &log->tree, counterparts, same_key, NULL);
    free((void *)counterparts);
    return true;
}

/* Closes a log whose thread will not use it again. Needs the session's lock. */
static void
retire(Log *log)
{
    log_close_all(log, session_time(session_clock));
    log->thread_ended = true;
    bool empty = log->tree.nodes.count == 0 && log->tree.root.truncated_calls == 0;
    if (empty || (++ended_count > SEPARATE_TRACKS && fold(log))) {
        discard(log);
    }
}

static void
on_thread_end(void *log)
{
    lock_take(&lock);
    retire(log);
    own_log = NULL;
    lock_give(&lock);
}

static void
before_fork(void)
{
    session_freeze();
    registry_lock();
}

static void
after_fork(void)
{
    registry_unlock();
    session_thaw();
}

static void
in_child(void)
{
    after_fork();
    for (Log *log = logs, *next; log != NULL; log = next) {
        next = log->next;
        if (log != own_log && !log->thread_ended) {
            retire(log);
        }
    }
}

Log *
session_log(void)
{
    if (likely(own_log)) {
        return own_log;
    }
    Log *log = malloc(sizeof(Log));
    if (log == NULL || !lifetime_follow_thread(&lifetime, log)) {
        free(log);
        budget.starved = true;
        return NULL;
    }
    log_init(log, &budget);
    lock_take(&lock);
    log->serial = ++last_serial;
    log->next = logs;
    logs = own_log = log;
    lock_give(&lock);
    return log;
}

void
session_ask_for_task(Log *log, PyThreadState *tstate)
{
    /* These are set first, because the Python code that answers may itself enter a scope. */
    log->checked_thread = tstate;
    log->checked_version = context_version(tstate);
    Running running;
    if (!tracks_ask(&running)) {
        log->checked_thread = NULL; /* keep the old task, and ask again at the next scope */
        return;
    }
    lock_take(&log->lock);
    log_set_task(log, running.task);
    if (running.thread_name[0] != '\0') {
        memcpy(log->thread_name, running.thread_name, THREAD_NAME_SIZE);
    }
    lock_give(&log->lock);
}

/* The clock is checked under the log's lock, so that nothing is added after the session ends. */

void
session_enter(Log *log, const ScopeInfo *info)
{
    lock_take(&log->lock);
    SessionClock clock = session_clock;
    if (likely(clock != SESSION_OFF)) {
        log_enter(log, info->key, info, session_time(clock));
    }
    lock_give(&log->lock);
}

void
session_leave(Log *log, ScopeKey owner)
{
    lock_take(&log->lock);
    log_leave(log, owner, session_time(session_clock));
    lock_give(&log->lock);
}

void
session_switch(Log *log, ScopeKey owner, const ScopeInfo *next)
{
    lock_take(&log->lock);
    Ticks now = session_time(session_clock);
    if (log_leave(log, owner, now)) {
        log_enter(log, owner, next, now);
    }
    lock_give(&log->lock);
}

bool
session_start(SessionClock clock, size_t max_nodes)
{
    lifetime_init(&lifetime, (LifetimeCallbacks){on_thread_end, before_fork, after_fork, in_child});
    lock_take(&lock);
    bool was_off = !session_is_on();
    if (was_off) {
        budget.limit = max_nodes;
        rate = (CounterRate){0};
        counter_rate_start(&rate, &counter_measured);
        session_clock = clock;
    }
    lock_give(&lock);
    return was_off;
}

Frozen
session_freeze(void)
{
    lock_take(&lock);
    for (Log *log = logs; log != NULL; log = log->next) {
        lock_take(&log->lock);
    }
    SessionClock clock = session_clock;
    Frozen frozen = {logs, session_time(clock), clock == SESSION_MANUAL ? 1.0 : NANOSECOND,
                     budget.starved};
    if (clock == SESSION_COUNTER) {
        frozen.unit = counter_rate_unit(&rate);
    }
    return frozen;
}

void
session_thaw(void)
{
    for (Log *log = logs; log != NULL; log = log->next) {
        lock_give(&log->lock);
    }
    lock_give(&lock);
}

void
session_forget(void)
{
    for (Log *log = logs, *next; log != NULL; log = next) {
        next = log->next;
        (log->thread_ended ? discard : log_reset)(log);
    }
    registry_clear();
    ended_count = 0;
    budget.used = 0;
    budget.starved = false;
}

static void
hold_scope(Log *Py_UNUSED(log), OpenScope *scope, Node *Py_UNUSED(parent), Ticks Py_UNUSED(now))
{
    registry_hold(scope->keys.current);
}

void
session_start_over(Ticks now)
{
    for (Log *log = logs; log != NULL; log = log->next) {
        log_visit_open_scopes(log, hold_scope, now);
    }
    registry_sweep();
    ended_count = 0;
    budget.used = 0;
    budget.starved = false;
    for (Log *log = logs, *next; log != NULL; log = next) {
        next = log->next;
        if (log->thread_ended) {
            discard(log);
        }
        else {
            log_start_over(log, now);
        }
    }
}

void
session_end(void)
{
    counter_rate_stop(&rate, &counter_measured);
    session_clock = SESSION_OFF;
    session_forget();
}
