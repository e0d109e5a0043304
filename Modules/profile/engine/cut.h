/* recording(clear=True): a cut through a profiler's tracks that loses and doubles nothing.
 *
 * What is open at the cut is set aside, and put back once the figures have been read and dropped.
 * Each track stays at its address, as an event on another thread may be half done. */
#pragma once

#include "profile/engine/state.h"

typedef struct Cut Cut;

/* These two need the world stopped, and nothing but reading in between. */
Cut *cut_begin(Profiler *profiler, size_t track_count); /* NULL for lack of memory */
void cut_end(Cut *cut, bool drop_figures);

void cut_free(Cut *cut); /* may run arbitrary code */
