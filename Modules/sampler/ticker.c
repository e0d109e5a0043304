#include "sampler/ticker.h"

#include "os/linux/thread.h"
#include "sampler/audience.h"
#include "sampler/gate.h"

#include <signal.h>
#include <unistd.h>

static const Ticks SECOND = 1000000000;

static uint64_t
next_random(uint64_t *state)
{
    *state = *state * UINT64_C(6364136223846793005) + 1;
    return *state >> 24;
}

static void
sleep_until(Ticker *ticker, Ticks deadline)
{
    struct timespec when = {(time_t)(deadline / SECOND), (long)(deadline % SECOND)};
    while (ticker->phase == TICKER_RUNNING &&
           pthread_cond_timedwait(&ticker->changed, &ticker->mutex, &when) == 0) {
    }
}

/* Each interval has its round at a random moment, so that no program can keep step with it.
 *
 * A round that is a little late is still its own interval's. Only when a whole interval goes by
 * without one does a round stand for several, which keeps the total time right. */
static void
keep_time(Ticker *ticker, Watch *watch)
{
    const Ticks start = clock_monotonic(), interval = ticker->plan.interval;
    uint64_t random = start;
    for (uint64_t done = 0;;) {
        Ticks deadline = start + done * interval + next_random(&random) % interval;
        sleep_until(ticker, deadline);
        if (ticker->phase != TICKER_RUNNING) {
            return;
        }
        gate_enter();
        Ticks now = clock_monotonic();
        uint64_t due = Py_MAX((now - start) / interval, done + 1);
        watch_round(watch, due - done, now < deadline + Py_MAX(interval / 2, SECOND / 2000));
        gate_leave();
        done = due;
        if (ticker->plan.audience != NULL && audience_has_left(ticker->plan.audience)) {
            ticker->ended = true;
            return;
        }
        /* A ticker that never gets to sleep would starve those who wait. */
        while (ticker->waiting && ticker->phase == TICKER_RUNNING) {
            sleep_until(ticker, clock_monotonic() + SECOND / 10000);
        }
    }
}

static void *
run(void *argument)
{
    Ticker *ticker = argument;
    os_thread_stand_aside(ticker->plan.filtered);
    gate_enter();
    Watch *watch = watch_new(&ticker->plan, ticker->store);
    int error = watch ? 0 : errno;
    gate_leave();
    pthread_mutex_lock(&ticker->mutex);
    ticker->native_id = PyThread_get_thread_native_id();
    ticker->error = error;
    uint64_t random = clock_monotonic(), interval = ticker->plan.interval;
    uint64_t missed = (ticker->plan.missed + next_random(&random) % interval) / interval;
    if (watch != NULL && missed > 0) {
        gate_enter();
        watch_round(watch, missed, false);
        gate_leave();
    }
    ticker->phase = TICKER_RUNNING;
    pthread_cond_signal(&ticker->changed);
    if (watch != NULL) {
        keep_time(ticker, watch);
        gate_enter();
        watch_free(watch);
        gate_leave();
    }
    pthread_mutex_unlock(&ticker->mutex);
    return NULL;
}

/* Not so in the child of a fork, which has the store but not the thread. */
static bool
ticker_is_running(const Ticker *ticker)
{
    return ticker->pid == getpid();
}

static int
create_thread(Ticker *ticker)
{
    enum {
        STACK_SIZE = 2 << 20
    };
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    sigset_t all, previous; /* the thread inherits the mask */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int error = pthread_create(&ticker->thread, &attributes, run, ticker);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    return error;
}

int
ticker_start(Ticker *ticker, Plan plan, Store *store)
{
    if (ticker->ended) {
        ticker_stop(ticker);
    }
    if (ticker_is_running(ticker)) {
        return 0;
    }
    plan.filtered = os_filter_may_kill();
    plan.leader = os_thread_leader();
    *ticker = (Ticker){.plan = plan, .store = store, .mutex = PTHREAD_MUTEX_INITIALIZER};
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    int error = pthread_cond_init(&ticker->changed, &attributes);
    pthread_condattr_destroy(&attributes);
    error = error ? error : gate_init();
    error = error ? error : create_thread(ticker);
    if (error != 0) {
        return error;
    }
    ticker->pid = getpid();
    ticker_lock(ticker);
    while (ticker->phase == TICKER_STARTING) {
        pthread_cond_wait(&ticker->changed, &ticker->mutex);
    }
    ticker_unlock(ticker);
    if (ticker->error != 0) {
        ticker_stop(ticker);
    }
    return ticker->error;
}

void
ticker_stop(Ticker *ticker)
{
    if (ticker_is_running(ticker)) {
        ticker_lock(ticker);
        ticker->phase = TICKER_STOPPING;
        pthread_cond_signal(&ticker->changed);
        ticker_unlock(ticker);
        pthread_join(ticker->thread, NULL);
        pthread_cond_destroy(&ticker->changed);
        os_thread_await_removal(ticker->native_id); /* or a fork() that follows would warn of it */
    }
    ticker->pid = 0;
}

void
ticker_lock(Ticker *ticker)
{
    if (ticker_is_running(ticker)) {
        ticker->waiting = true;
        pthread_mutex_lock(&ticker->mutex);
        ticker->waiting = false;
    }
}

void
ticker_unlock(Ticker *ticker)
{
    if (ticker_is_running(ticker)) {
        pthread_mutex_unlock(&ticker->mutex);
    }
}
