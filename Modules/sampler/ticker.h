/* The thread that keeps time for a sampler. It is not a Python thread: it never takes the GIL,
 * receives no signal, and interrupts nobody. */
#pragma once

#include "sampler/watch.h"

#include <pthread.h>
#include <stdatomic.h>

/* All zeros is a ticker that is not running. */
typedef struct {
    Plan plan;
    Store *store;

    int pid; /* of the process in which the thread runs, or 0 */
    pthread_t thread;
    unsigned long native_id;
    pthread_mutex_t mutex; /* guards the store, and the two fields below */
    pthread_cond_t changed;
    enum {
        TICKER_STARTING,
        TICKER_RUNNING,
        TICKER_STOPPING
    } phase;
    int error;
    atomic_bool ended;   /* by itself, as its audience had left */
    atomic_bool waiting; /* someone wants the mutex */
} Ticker;

/* Returns 0, also if it is running already, or an errno value. */
int ticker_start(Ticker *ticker, Plan plan, Store *store);
void ticker_stop(Ticker *ticker);

/* Around any use of the store. */
void ticker_lock(Ticker *ticker);
void ticker_unlock(Ticker *ticker);
