/* The threads of an interpreter, and which profiler each records into: the one that was enabled on
 * it, or else the oldest running profiler that covers all threads. */
#pragma once

#include "os/identity.h"
#include "profile/engine/state.h"

/* With a GIL, one track cache serves whichever thread ran last, and is valid for that thread.
 * Without, each thread has its own, which is valid until the interpreter's epoch changes. */
#ifdef Py_GIL_DISABLED
extern _Thread_local TrackCache fixed_track_cache, context_track_cache;
#define track_cache_of(state) \
    (likely((state)->context_state) ? &fixed_track_cache : &context_track_cache)
#define track_cache_validity(state) ((state)->epoch)
#else
extern Py_LOCAL_SYMBOL TrackCache fixed_track_cache;
#define track_cache_of(state) ((state)->track_cache)
#define track_cache_validity(state) os_thread_identity()
#endif

/* The plain path needs a track cache at a fixed address. With a GIL there is only one such cache,
 * which goes to the first instance of the module that asks. */
int threads_init(State *state);
void threads_init_context_state(State *context_state);

static inline bool
track_cache_is_valid(State *state)
{
    return track_cache_of(state)->validity == track_cache_validity(state);
}

/* The track for this event, or NULL if the event must take the general path. */
static inline Track *
cached_track(State *state, Hook hook)
{
    return likely(track_cache_is_valid(state)) ? track_cache_of(state)->track[hook] : NULL;
}

static inline bool
thread_is_idle(State *state)
{
    return track_cache_is_valid(state) && track_cache_of(state)->idle;
}

/* In the next three functions, `source` is the state's plain_source. */

static inline bool
plain_path_is_open(State *state, TimeSource source)
{
    return source != SOURCE_TIMER && fixed_track_cache.validity == track_cache_validity(state);
}

static inline Track *
cached_plain_track(State *state, Hook hook, TimeSource source)
{
    bool open = plain_path_is_open(state, source);
    return likely(open) ? fixed_track_cache.plain_track[hook] : &no_track;
}

static inline Track *
cached_plain_exit(State *state, Hook hook, TimeSource source)
{
    bool open = plain_path_is_open(state, source);
    return likely(open) ? fixed_track_cache.plain_exit[hook] : &no_track;
}

/* The calling thread's record, which stays valid until it is released. NULL, with no exception set,
 * for lack of memory. May run arbitrary code. */
Thread *thread_acquire(State *state);

/* Sets the context thread that thread_acquire gives for the context state. Returns the old one. */
Thread *threads_select(Thread *thread);

static inline void
thread_release(Thread *thread)
{
    thread->uses--;
}

/* The record of the thread with this id, if it has one. Runs no code. */
Thread *threads_find(const State *state, uint64_t id);

/* The profiler that the thread should record into, if any. */
Profiler *thread_profiler(const Thread *thread);

/* Attaches the calling thread to its profiler's track, and fills the track cache. Afterwards
 * thread->track is NULL if there is nothing to record into. */
void thread_route(Thread *thread);

/* The functions below need the world stopped. */

void track_caches_expire(State *state);
void context_caches_expire(State *state); /* every thread must look up its context again */

/* Takes the thread off its track. Open calls end now, unless that takes an external timer. */
void thread_detach(Thread *thread);
void threads_detach_from(Profiler *profiler);

void threads_free(State *state);
