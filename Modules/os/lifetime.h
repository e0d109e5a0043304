/* Callbacks from the operating system when a thread exits or the process forks. */
#pragma once

#include "os/lock.h"

/* One for each listener, in static storage. */
typedef struct {
    atomic_bool ready;
    unsigned long key;
    void (*on_thread_end)(void *value);
} Lifetime;

typedef struct {
    void (*on_thread_end)(void *value);
    void (*before_fork)(void), (*after_fork)(void), (*in_child)(void); /* each may be NULL */
} LifetimeCallbacks;

/* Only the first call counts. */
void lifetime_init(Lifetime *lifetime, LifetimeCallbacks callbacks);

/* Has on_thread_end called with `value` as the calling thread ends, on that thread. Not if it ends
 * with the process. */
bool lifetime_follow_thread(const Lifetime *lifetime, void *value);
