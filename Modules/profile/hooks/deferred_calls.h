/* Holds the C calls that a thread makes without the GIL, when it may not touch its track. They are
 * summed by call path, which is enough to give the track the same values later. */
#pragma once

#include "profile/engine/track.h"

typedef struct DeferredCalls DeferredCalls;

DeferredCalls *deferred_new(bool with_timeline); /* NULL for lack of memory */
void deferred_free(DeferredCalls *deferred);

void deferred_enter(DeferredCalls *deferred, const void *function, Ticks now);
void deferred_leave(DeferredCalls *deferred, const void *function, Ticks now);

/* Moves the calls to the track, under its open call; those that are still open stay open there.
 * `offset` converts their times to the track's clock. Needs the GIL, and `deferred` must be freed
 * afterwards. Returns false if calls were lost. */
bool deferred_graft(DeferredCalls *deferred, Track *track, Ticks offset, Ticks now);
