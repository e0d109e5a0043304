/* Assertions about profilers, tracks and threads that must hold whenever other code can run. */
#pragma once

#include "profile/engine/threads.h"

#ifdef NDEBUG
#define assert_invariants(state, subject) ((void)0)
#else
static inline void
assert_track_is_sound(const Profiler *profiler, const Track *track)
{
    assert(track_phase(track) != TRACK_ABANDONED || profiler->source == SOURCE_TIMER);
    assert(track_phase(track) == TRACK_ATTACHED || track->parked_stacks.count == 0);
    assert(profiler_is_running(profiler) || track->suspended.count == 0);
    int64_t levels = track->nobody.recursion.level; /* each open call adds one to its caller's */
    Cursor cursor = table_cursor(&track->entries);
    for (const Entry *entry; (entry = cursor_next(&cursor));) {
        levels += entry->recursion.level;
    }
    for (const ProfilerContext *call = track->top; call != &track->bottom; call = call->below) {
        assert(call->below->above == call && call->function == call->subentry->callee);
        levels--;
    }
    assert(levels == 0);
}

/* A profiler has exactly as many attached tracks as there are threads that record into it. */
static inline void
assert_profiler_is_sound(const Profiler *profiler)
{
    size_t attached = 0;
    for (const Track *track = profiler->tracks; track != NULL; track = track->next) {
        assert_track_is_sound(profiler, track);
        attached += track_phase(track) == TRACK_ATTACHED;
    }
    for (const Thread *thread = profiler->state->threads; thread != NULL; thread = thread->next) {
        attached -= thread->recording == profiler;
    }
    for (const Thread *thread = profiler->context_threads; thread != NULL; thread = thread->next) {
        attached -= thread->recording == profiler;
    }
    assert(attached == 0);
}

/* Checks all that is running, and `subject`, which may be stopped, or NULL. */
static inline void
assert_invariants(State *state, const Profiler *subject)
{
    world_stop();
    bool listed = false;
    for (const Profiler *profiler = state->running; profiler != NULL; profiler = profiler->newer) {
        assert(profiler_is_running(profiler) && profiler->hook < HOOK_COUNT);
        assert_profiler_is_sound(profiler);
        listed |= profiler == subject;
    }
    if (subject != NULL && !listed) {
        assert(!profiler_is_running(subject));
        assert_profiler_is_sound(subject);
    }
    for (const Thread *thread = state->threads; thread != NULL; thread = thread->next) {
        const Profiler *enabled = thread->enabled, *recording = thread->recording;
        assert(enabled == NULL || profiler_is_running(enabled));
        assert(enabled == NULL || recording == NULL || enabled == recording);
        assert((thread->track == NULL) == (recording == NULL));
        if (recording != NULL) {
            assert(profiler_is_running(recording));
            assert(thread->track->attached && thread->track->thread_id == thread->id);
        }
    }
    for (Hook hook = 0; hook < HOOK_COUNT; hook++) {
        const Track *track = cached_track(state, hook);
        assert(track == NULL || track == track_cache_of(state)->thread->track);
    }
    world_start();
}
#endif
