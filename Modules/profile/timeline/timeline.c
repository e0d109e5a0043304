#include "profile/timeline/timeline.h"

#include <float.h>
#include <math.h>

/* The number of a span's list is the exponent and the leading bits of its duration as a double. */
typedef union {
    double value;
    uint64_t bits;
} Double;

static const Double ONE = {1.0};
static const uint64_t LIST_WIDTH = ((uint64_t)1 << (DBL_MANT_DIG - 1)) / LISTS_PER_DOUBLING;

static uint32_t
list_of(int64_t duration)
{
    return (uint32_t)(((Double){(double)duration}.bits - ONE.bits) / LIST_WIDTH);
}

static int64_t
longest_before(uint32_t list)
{
    double shortest = ceil((Double){.bits = ONE.bits + list * LIST_WIDTH}.value);
    return shortest < (double)INT64_MAX ? (int64_t)shortest - 1 : INT64_MAX;
}

Timeline *
timeline_new(size_t wanted)
{
    size_t room = wanted + wanted / 4 + 64;
    Timeline *timeline = PyMem_RawCalloc(1, sizeof(Timeline) + room * sizeof(Span));
    if (timeline != NULL) {
        timeline->room = (uint32_t)room;
    }
    return timeline;
}

static void
release(const Span *span)
{
    if (span->owns) {
        free((void *)span->what);
    }
}

void
timeline_clear(Timeline *timeline)
{
    for (uint32_t slot = 0; slot < timeline->used; slot++) {
        release(&timeline->spans[slot]);
        timeline->lists[list_of(timeline->spans[slot].duration)] = 0;
    }
    timeline->threshold = 0;
    timeline->used = timeline->serial = timeline->free = timeline->shortest = 0;
    timeline->started = 0;
}

void
timeline_free(Timeline *timeline)
{
    if (timeline != NULL) {
        timeline_clear(timeline);
        PyMem_RawFree(timeline);
    }
}

void
timeline_start(Timeline *timeline, Ticks now)
{
    if (timeline->started == 0) {
        timeline->origin = now;
        timeline->started = clock_date();
    }
}

#ifdef Py_GIL_DISABLED
#define take_turn(timeline) lock_take(&(timeline)->lock)
#define end_turn(timeline) lock_give(&(timeline)->lock)
#else
#define take_turn(timeline) ((void)0)
#define end_turn(timeline) ((void)0)
#endif

static void
raise_to(Timeline *timeline, int64_t threshold)
{
    if (timeline_wants(timeline, threshold)) {
        atomic_store_explicit(&timeline->threshold, threshold, memory_order_relaxed);
    }
}

void
timeline_raise(Timeline *timeline, int64_t threshold)
{
    take_turn(timeline);
    raise_to(timeline, threshold);
    end_turn(timeline);
}

/* Frees the slots of the shortest spans. Every slot is in a list, so the loop ends. */
static void
raise_threshold(Timeline *timeline)
{
    while (timeline->free == 0) {
        timeline->free = timeline->lists[timeline->shortest];
        timeline->lists[timeline->shortest++] = 0;
    }
    raise_to(timeline, longest_before(timeline->shortest));
}

static Span *
take_slot(Timeline *timeline)
{
    if (timeline->used < timeline->room) {
        const uint32_t ahead = 16; /* the CPU does not look past the end of a page by itself */
        prefetch(&timeline->spans[Py_MIN(timeline->used + ahead, timeline->room)]);
        return &timeline->spans[timeline->used++];
    }
    Span *slot = &timeline->spans[timeline->free - 1];
    release(slot);
    timeline->free = slot->next;
    if (slot->next != 0) { /* it may lie across two cache lines */
        prefetch(&timeline->spans[slot->next - 1]);
        prefetch((char *)&timeline->spans[slot->next] - 1);
    }
    return slot;
}

void
timeline_add_fields(Timeline *timeline, const void *what, Ticks start, int64_t duration,
                    uint64_t thread_id, bool owns)
{
    take_turn(timeline);
    if (timeline->free == 0 && timeline->used == timeline->room &&
        timeline_wants(timeline, duration)) {
        raise_threshold(timeline);
    }
    if (timeline_wants(timeline, duration)) {
        Span *slot = take_slot(timeline);
        uint32_t *list = &timeline->lists[list_of(duration)];
        *slot = (Span){what, start, duration, thread_id, *list, timeline->serial++, owns};
        *list = (uint32_t)(slot - timeline->spans) + 1;
    }
    else if (owns) {
        free((void *)what);
    }
    end_turn(timeline);
}
