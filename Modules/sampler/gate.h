/* Keeps the ticker away from the dynamic loader's lock while a Python thread waits for the ticker.
 *
 * That lock can be held by a thread that needs the GIL, as in a ctypes callback from
 * dl_iterate_phdr(). With a third thread that has the GIL, all three would wait for ever. */
#pragma once

#include "os/clock.h"

#include <stdatomic.h>
#include <unistd.h>

/* All zeros is open. */
typedef struct {
    atomic_int pid; /* a child of a fork has none of the threads that are counted */
    atomic_int closers;
    atomic_bool occupied;
} Gate;

/* With the GIL, which it lets go of for as long as the ticker is inside. */
static inline void
gate_close(Gate *gate)
{
    if (gate->pid != getpid()) {
        gate->closers = 0;
        gate->occupied = false;
        gate->pid = getpid();
    }
    gate->closers++;
    while (gate->occupied) {
        PyThreadState *thread = PyEval_SaveThread();
        clock_pause();
        PyEval_RestoreThread(thread);
    }
}

static inline void
gate_open(Gate *gate)
{
    gate->closers--;
}

/* For the ticker. Returns false if the gate is closed. */
static inline bool
gate_enter(Gate *gate)
{
    gate->occupied = true;
    bool is_open = gate->closers <= 0;
    gate->occupied = is_open;
    return is_open;
}

static inline void
gate_leave(Gate *gate)
{
    gate->occupied = false;
}
