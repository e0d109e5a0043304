/* Copies the timeline out, for _readout.spans. */
#pragma once

#include "profile/engine/state.h"

/* All zeros is a copy of nothing. */
typedef struct {
    Columns spans;
    char *texts;
    size_t text_size;
    Ticks origin;
    int64_t threshold;
    double started;
} SpansCopy;

/* These three need the world stopped. The copies return false for lack of memory. */

/* The kept spans, with room for all that are open. */
bool spans_copy_kept(SpansCopy *copy, const Profiler *profiler);

/* The track's open calls and scopes, as if they ended now. */
void spans_copy_open(SpansCopy *copy, const Track *track, Ticks now);

/* A column with each function's longest call, open ones included. */
bool spans_copy_longest(Columns *longest, const Track *track, Ticks now);

/* Frees the copy. Gives None for a copy of nothing. */
PyObject *spans_finish(SpansCopy *copy, double unit);
