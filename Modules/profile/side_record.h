/* The C calls that a thread makes while it has not got the GIL, and so may not touch its track.
 * They are summed by path, which is all that the track needs to come out as if it had seen each. */
#pragma once

#include "profile/track.h"

typedef struct SideRecord SideRecord;

SideRecord *side_new(void); /* NULL for lack of memory */
void side_free(SideRecord *side);

void side_enter(SideRecord *side, const void *function, Ticks now);
void side_leave(SideRecord *side, const void *function, Ticks now);

/* Adds the calls under the track's open one; those that are still open stay so, on the track.
 * `offset` turns the record's times into the track's. Needs the GIL, and uses the record up.
 * Returns false if calls were lost. */
bool side_graft(SideRecord *side, Track *track, Ticks offset, Ticks now);
