/* Several stacks on one track, for greenlets. One runs and the others are parked. A parked stack's
 * calls take no time, and do not make the running stack's calls recursive. */
#pragma once

#include "profile/engine/track.h"

/* Parks the running stack under `from`, and runs the one parked under `to`, or an empty one.
 * Returns false if there was no memory to park it, in which case its calls end now. */
bool stacks_switch(Track *track, const void *from, const void *to, Ticks now);

/* Ends the calls of the parked stacks, as of the moment when each was parked. */
void stacks_close_parked(Track *track);
