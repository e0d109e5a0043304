/* What the threading module calls the current thread. */
#pragma once

#include "profile/engine/state.h"

int thread_name_init(State *state);

/* A new reference to a str, or NULL, with no exception set, if the thread has no name now: it is
 * not one of that module's, or is still starting, or is ending. May run arbitrary code. */
PyObject *thread_name(const State *state);
