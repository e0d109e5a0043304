/* The thread that keeps time for a sampler. It is not a Python thread: it never takes the GIL,
 * receives no signal, and interrupts nobody. */
#pragma once

#include "os/worker.h"
#include "sampler/watch.h"

#include <stdatomic.h>

/* All zeros is a ticker that is not running. */
typedef struct {
    Plan plan;
    Store *store;

    Worker worker; /* whose lock guards the store, and the two fields below */
    enum {
        TICKER_STARTING,
        TICKER_RUNNING,
        TICKER_STOPPING
    } phase;
    int error;
    atomic_bool ended;    /* by itself, as its audience had left */
    atomic_bool waiting;  /* someone wants the lock */
    atomic_int requested; /* intervals of the round that ticker_run_round waits for, or 0 */
} Ticker;

/* Returns 0, also if it is running already, or an errno value. */
int ticker_start(Ticker *ticker, Plan plan, Store *store);
void ticker_stop(Ticker *ticker);

/* Has the thread run a round that stands for so many intervals, after any timed round that is
 * overdue, and waits for it. Returns false if the thread is not running. */
bool ticker_run_round(Ticker *ticker, int intervals);

/* Around any use of the store. */
void ticker_lock(Ticker *ticker);
void ticker_unlock(Ticker *ticker);
