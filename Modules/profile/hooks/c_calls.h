/* The calls of C functions that were compiled with -finstrument-functions. The key is the address.
 *
 * These events come from anywhere: tp_traverse, an allocator, a thread without the GIL. So they run
 * no Python code, not even a timer, make no object that the collector tracks, and never stop the
 * world. They only add to a track that a Python event has already given to the thread. */
#pragma once

#include "profile/engine/state.h"

void c_calls_enter(const void *function);
void c_calls_leave(const void *function);

/* After a profiler has started or stopped, with the world stopped. Only the main interpreter's are
 * served, since a thread without the GIL cannot tell which it works for. */
void c_calls_follow(State *state);

/* Moves what the calling thread did without the GIL to its track, if it has one. */
void c_calls_catch_up(Thread *thread);
