/* One round of sampling: which threads there are, which of them are due, and where each one is. */
#pragma once

#include "os/clock.h"
#include "sampler/collector.h"
#include "sampler/label.h"
#include "sampler/libdw.h"
#include "sampler/store.h"

typedef enum {
    NATIVE_NONE,
    NATIVE_LIBRARIES,
    NATIVE_ALL /* the interpreter's own frames too */
} Native;

typedef struct {
    Ticks interval; /* nanoseconds */
    bool cpu_clock;
    uint64_t only_thread;            /* its id, or 0 for all */
    PyInterpreterState *interpreter; /* never followed; it may be gone */
    CollectorWatch *collector;       /* the sampler holds a reference */
    Ticks missed; /* time before the start that the first stacks are to stand for */
    Native native;
    const Variable *variable;  /* labels samples; guarded like the store */
    struct Audience *audience; /* gets the samples, by their labels; if NULL, labels are tags */
    Libdw libdw;
    Target target;
    bool filtered;    /* see os_filter_may_kill */
    uintptr_t leader; /* see os_thread_leader */
} Plan;

typedef struct Watch Watch;

/* On the thread that will use it. NULL, with errno set, on failure. */
Watch *watch_new(const Plan *plan, Store *store);
void watch_free(Watch *watch);

/* `intervals` have begun since the last round: one, unless this round is very late. */
void watch_round(Watch *watch, uint64_t intervals, bool on_time);
