/* The C calls that a thread makes while it has not got the GIL, and so may not touch its track.
 * They are summed by path, which is all that the track needs to come out as if it had seen each. */
#pragma once

#include "profile/engine/track.h"

typedef struct DeferredCalls DeferredCalls;

DeferredCalls *deferred_new(bool with_timeline); /* NULL for lack of memory */
void deferred_free(DeferredCalls *deferred);

void deferred_enter(DeferredCalls *deferred, const void *function, Ticks now);
void deferred_leave(DeferredCalls *deferred, const void *function, Ticks now);

/* Adds the calls under the track's open one; those that are still open stay so, on the track.
 * `offset` turns the record's times into the track's. Needs the GIL, and uses the record up.
 * Returns false if calls were lost. */
bool deferred_graft(DeferredCalls *deferred, Track *track, Ticks offset, Ticks now);
