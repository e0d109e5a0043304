/* Hearing from the operating system when a thread ends or the process forks. */
#pragma once

#include "os/lock.h"

/* One for each listener, in static storage. */
typedef struct {
    atomic_bool ready;
    unsigned long key;
} Lifetime;

#if defined(MS_WINDOWS) && !defined(_WIN64)
#define CALLED_BY_SYSTEM __stdcall
#else
#define CALLED_BY_SYSTEM
#endif

typedef struct {
    void(CALLED_BY_SYSTEM *on_thread_end)(void *value);
    void (*before_fork)(void), (*after_fork)(void), (*in_child)(void); /* each may be NULL */
} LifetimeCallbacks;

/* Only the first call counts. */
void lifetime_init(Lifetime *lifetime, LifetimeCallbacks callbacks);

/* Has on_thread_end called with `value` as the calling thread ends. */
bool lifetime_follow_thread(const Lifetime *lifetime, void *value);
