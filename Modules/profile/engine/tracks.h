/* A profiler's list of tracks, one for each thread. Every function needs the world stopped. */
#pragma once

#include "profile/engine/state.h"

/* Finds or makes the track for a thread; NULL for lack of memory. Tracks that were folded into
 * another on the way are put on `garbage`, for track_free. */
Track *tracks_for_thread(Profiler *profiler, const Thread *thread, Track **garbage);

Track *tracks_find_abandoned(const Profiler *profiler);

/* Fixes the unit of the tracks so far, because the profiler is about to change its clock. */
void tracks_seal(Profiler *profiler);

/* Fills an empty track with the finished calls of all threads; false for lack of memory. */
bool tracks_sum(const Profiler *profiler, Track *sum);

/* The seconds in a tick of the profiler's present clock. */
double tracks_unit(const Profiler *profiler, double counter_unit);

/* Resets what the tracks share, the node budget and the timeline, when their values are dropped. */
void tracks_forget_shared(Profiler *profiler);

/* Moves the track after `previous`, or with NULL the first, to the list at `garbage`. */
void tracks_remove(Profiler *profiler, Track *previous, Track **garbage);

/* Leaves the profiler without tracks, and returns them for track_free. */
Track *tracks_take_all(Profiler *profiler);
