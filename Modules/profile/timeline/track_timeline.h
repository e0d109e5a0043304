/* One track's part of the timeline: it turns the track's calls and scopes into spans.
 *
 * Times come in on the track's own clock. An `offset` converts them to the clock that all tracks
 * share; see track_clock_offset. */
#pragma once

#include "base/paused.h"
#include "base/scope_info.h"
#include "profile/timeline/timeline.h"

/* A scope belongs to its TrackTimeline while it is open, and to the Timeline once it has closed. */
typedef struct TimelineScope {
    struct TimelineScope *outer;
    const void *task; /* only ever compared */
    ScopeKey owner;
    Ticks start;
    size_t size;
    char texts[]; /* see scope_texts_copy */
} TimelineScope;

typedef struct {
    Timeline *shared; /* the profiler's */
    uint64_t thread_id;
    PausedSet scopes; /* the innermost open scope of each task */
    Ticks switched;   /* the last greenlet switch or snapshot; no call's span starts earlier */
    bool has_switched;
} TrackTimeline;

/* The span of a call since it last began to run. */
static inline Span
span_of_call(const TrackTimeline *timeline, const void *key, Ticks start, Ticks end, Ticks offset)
{
    if (timeline->has_switched && (int64_t)(timeline->switched - start) > 0) {
        start = timeline->switched;
    }
    return (Span){key, start + offset, (int64_t)(end - start), .thread_id = timeline->thread_id};
}

/* The span does not own the scope. */
Span span_of_scope(const TrackTimeline *timeline, const TimelineScope *scope, Ticks now,
                   Ticks offset);

/* Makes the spans of the calls that are open, or parked, start no earlier than now. */
void track_timeline_switch(TrackTimeline *timeline, Ticks now);

/* Does the same for the open scopes too, because a snapshot has taken their time so far. */
void track_timeline_restart(TrackTimeline *timeline, Ticks now);

/* Opens or closes a scope of a task. Returns false for lack of memory. */
bool track_timeline_record_scope(TrackTimeline *timeline, const void *task, ScopeEvent event,
                                 ScopeKey owner, const ScopeInfo *info, Ticks now, Ticks offset);

void track_timeline_close_scopes(TrackTimeline *timeline, Ticks now, Ticks offset);
