#include "profile/timeline/track_timeline.h"

Span
span_of_scope(const TrackTimeline *timeline, const TimelineScope *scope, Ticks now, Ticks offset)
{
    return (Span){scope, scope->start + offset, (int64_t)(now - scope->start),
                  .thread_id = timeline->thread_id};
}

void
track_timeline_switch(TrackTimeline *timeline, Ticks now)
{
    if (!timeline->has_switched || (int64_t)(now - timeline->switched) > 0) {
        timeline->has_switched = true;
        timeline->switched = now;
    }
}

void
track_timeline_restart(TrackTimeline *timeline, Ticks now)
{
    track_timeline_switch(timeline, now); /* also for C calls that are still deferred */
    for (const Paused *task = NULL; (task = paused_next(&timeline->scopes, task));) {
        for (TimelineScope *scope = task->what; scope != NULL; scope = scope->outer) {
            scope->start = now;
        }
    }
}

static TimelineScope *
scope_new(TimelineScope *outer, const void *task, ScopeKey owner, const ScopeInfo *info, Ticks now)
{
    size_t size = scope_texts_size(info);
    TimelineScope *scope = malloc(sizeof(TimelineScope) + size);
    if (scope != NULL) {
        *scope = (TimelineScope){outer, task, owner, now, size};
        scope_texts_copy(info, scope->texts);
    }
    return scope;
}

/* Closes the scopes from `top` out to `last`, which stays open. */
static void
close_down_to(const TrackTimeline *timeline, TimelineScope *top, const TimelineScope *last,
              Ticks now, Ticks offset)
{
    for (TimelineScope *outer; top != last; top = outer) {
        outer = top->outer;
        Span span = span_of_scope(timeline, top, now, offset);
        span.owns = true;
        timeline_add(timeline->shared, span);
    }
}

bool
track_timeline_record_scope(TrackTimeline *timeline, const void *task, ScopeEvent event,
                            ScopeKey owner, const ScopeInfo *info, Ticks now, Ticks offset)
{
    TimelineScope *top = paused_take(&timeline->scopes, task).what;
    TimelineScope *closing = event == SCOPE_ENTER ? NULL : top;
    while (closing != NULL && closing->owner != owner) {
        closing = closing->outer;
    }
    bool opens = event == SCOPE_ENTER || (event == SCOPE_SWITCH && closing != NULL);
    if (closing != NULL) {
        TimelineScope *outer = closing->outer;
        close_down_to(timeline, top, outer, now, offset);
        top = outer;
    }
    TimelineScope *next = opens ? scope_new(top, task, owner, info, now) : top;
    if (next != NULL && paused_add(&timeline->scopes, (Paused){.key = task, .what = next})) {
        return true;
    }
    /* Close them all: the end of a scope that is missing could be taken for another scope's. */
    close_down_to(timeline, next ? next : top, NULL, now, offset);
    return !opens && top == NULL;
}

void
track_timeline_close_scopes(TrackTimeline *timeline, Ticks now, Ticks offset)
{
    for (const Paused *task = NULL; (task = paused_next(&timeline->scopes, task));) {
        close_down_to(timeline, task->what, NULL, now, offset);
    }
    paused_clear(&timeline->scopes);
}
