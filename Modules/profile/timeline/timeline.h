/* timeline=True: when the longest calls of all threads happened, in a fixed amount of memory.
 *
 * Spans of nearly the same length share a list. When the room is full, the threshold rises past the
 * shortest list, whose slots are then used again. So no call ever waits for a sort or a sweep,
 * which would make its caller look like the slow one. Nothing here runs Python code. */
#pragma once

#include "os/lock.h"

enum {
    DEFAULT_SPANS = 100000,
    MAX_SPANS = 10000000,
    LISTS_PER_DOUBLING = 256,
    SPAN_LISTS = 64 * LISTS_PER_DOUBLING
};

typedef struct {
    const void *what; /* a function's key, or a block from malloc that the timeline owns */
    Ticks start;
    int64_t duration;
    uint64_t thread_id;
    uint32_t next;        /* the slot after this one in its list, counted from 1 */
    uint32_t serial : 31; /* rises as spans end, to tell a caller from a callee of its length */
    uint32_t owns : 1;
} Span;

typedef struct {
    _Atomic int64_t threshold; /* every longer span is kept; shorter ones are to be ignored */
    Lock lock;
    uint32_t room, used, serial;
    uint32_t free, shortest; /* the first slot to use again, and the first list still kept */
    Ticks origin;            /* when recording began, on a built-in clock */
    double started;          /* the same in seconds since the epoch, or 0 until then */
    uint32_t lists[SPAN_LISTS];
    Span spans[];
} Timeline;

/* Allocates spare room, because the threshold drops a whole list at once. NULL without memory. */
Timeline *timeline_new(size_t wanted);
void timeline_free(Timeline *timeline);

/* The next two functions need the world stopped. */
void timeline_clear(Timeline *timeline);
void timeline_start(Timeline *timeline, Ticks now); /* unless it has started */

static inline bool
timeline_wants(const Timeline *timeline, int64_t duration)
{
    return duration > atomic_load_explicit(&timeline->threshold, memory_order_relaxed);
}

/* Raises the threshold, to record that spans up to that length may be missing. */
void timeline_raise(Timeline *timeline, int64_t threshold);

void timeline_add_fields(Timeline *timeline, const void *what, Ticks start, int64_t duration,
                         uint64_t thread_id, bool owns);

/* Takes over what the span owns, even if it is too short to keep. Its fields go in registers: the
 * copy of a struct that was only just written stalls the CPU. */
static inline void
timeline_add(Timeline *timeline, Span span)
{
    timeline_add_fields(timeline, span.what, span.start, span.duration, span.thread_id, span.owns);
}
