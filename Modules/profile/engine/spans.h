/* What a track gives to the timeline: its calls, and the scopes that its thread marks. */
#pragma once

#include "base/mark.h"
#include "profile/engine/track.h"

/* A scope. It is open while it is in a Strip, and then belongs to the timeline. */
typedef struct Marked {
    struct Marked *outer;
    const void *task; /* only ever compared, like the next */
    RegionKey owner;
    Ticks start;
    size_t size;
    char texts[]; /* name, layer and phase, each ending in a NUL */
} Marked;

/* The stretch of a call since it last began to run. */
Span span_of_stretch(const Track *track, const void *key, Ticks start, Ticks end);
Span span_of_call(const Track *track, const ProfilerContext *call, Ticks now);
Span span_of_scope(const Track *track, const Marked *scope, Ticks now); /* it owns nothing */

/* The running stack is about to be parked, so each of its calls ends a stretch. */
void spans_park(Track *track, Ticks now);

/* Returns false for lack of memory. */
bool spans_mark(Track *track, const void *task, MarkStep step, RegionKey owner, const Mark *mark,
                Ticks now);

void spans_close_scopes(Track *track, Ticks now);
void spans_restart(Track *track, Ticks now); /* after a cut */
