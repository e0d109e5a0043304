/* A lock that works with or without the GIL, for short sections. They must not call into Python,
 * even to allocate: that may wait for a thread that is spinning here. */
#pragma once

#include "os/clock.h"

#include <stdatomic.h>

typedef atomic_bool Lock; /* zero is free */

static inline void
lock_take(Lock *lock)
{
    while (unlikely(atomic_exchange_explicit(lock, true, memory_order_acquire))) {
        clock_pause();
    }
}

static inline void
lock_give(Lock *lock)
{
    atomic_store_explicit(lock, false, memory_order_release);
}
