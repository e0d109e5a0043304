/* recording(clear=True): reading and clearing running tracks, without losing or doubling a call.
 *
 * Open calls and waits are set aside, and put back once the values have been read and dropped. Each
 * track stays at its address, because an event on another thread may be half done. */
#pragma once

#include "profile/engine/state.h"

typedef struct Snapshot Snapshot;

/* The world must stay stopped from the begin to the end, and the tracks may only be read. */
Snapshot *snapshot_begin(Profiler *profiler, size_t track_count); /* NULL for lack of memory */
void snapshot_end(Snapshot *snapshot, bool drop_values);

void snapshot_free(Snapshot *snapshot); /* may run arbitrary code */
