/* recording(clear=True): a cut through a profiler's tracks that loses and doubles nothing.
 *
 * What is open at the cut is set aside, and put back once the figures have been read and dropped.
 * Each track stays at its address, as an event on another thread may be half done. */
#pragma once

#include "profile/engine/state.h"

typedef struct Snapshot Snapshot;

/* These two need the world stopped, and nothing but reading in between. */
Snapshot *snapshot_begin(Profiler *profiler, size_t track_count); /* NULL for lack of memory */
void snapshot_end(Snapshot *snapshot, bool drop_values);

void snapshot_free(Snapshot *snapshot); /* may run arbitrary code */
