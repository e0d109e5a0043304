/* The description of a marked region, and the way for a Profile to hear of one. */
#pragma once

#include "compat/compat.h"

#include <stdatomic.h>

typedef const void *RegionKey; /* never NULL, and never followed */

typedef struct {
    const char *name, *layer, *phase; /* UTF-8; empty for none */
    bool subtract;
    RegionKey key;
} Mark;

typedef enum {
    MARK_ENTER,
    MARK_LEAVE,
    MARK_SWITCH /* leave, and if it was open, enter again under another description */
} MarkStep;

/* `owner` is the key of the mark that opens the scope. `mark` is NULL for MARK_LEAVE. */
typedef void MarkListener(MarkStep step, RegionKey owner, const Mark *mark);

/* Set while a timeline is being recorded. It may be called from any thread, and may run code. */
extern _Atomic(MarkListener *) mark_listener;

static inline bool
marks_are_heard(void)
{
    return unlikely(atomic_load_explicit(&mark_listener, memory_order_relaxed) != NULL);
}

static inline void
mark_announce(MarkStep step, RegionKey owner, const Mark *mark)
{
    MarkListener *listener = atomic_load_explicit(&mark_listener, memory_order_relaxed);
    if (unlikely(listener != NULL)) {
        listener(step, owner, mark);
    }
}
