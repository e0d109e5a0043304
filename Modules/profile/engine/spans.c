#include "profile/engine/spans.h"

static bool
is_later(Ticks moment, Ticks other)
{
    return (int64_t)(moment - other) > 0;
}

/* A stopwatch starts at 0 on each thread. The timer's own readings are common to all. */
static Span
span_from(const Track *track, const void *what, Ticks start, Ticks now)
{
    Ticks offset = track->stopwatch.last.ticks - track->stopwatch.now;
    return (Span){what, start + offset, (int64_t)(now - start), .thread_id = track->thread_id};
}

Span
span_of_stretch(const Track *track, const void *key, Ticks start, Ticks end)
{
    const Strip *strip = track->strip;
    bool began_earlier = strip->has_switched && is_later(strip->switched, start);
    return span_from(track, key, began_earlier ? strip->switched : start, end);
}

Span
span_of_call(const Track *track, const ProfilerContext *call, Ticks now)
{
    return span_of_stretch(track, call->function->record.key, call->start, now);
}

Span
span_of_scope(const Track *track, const Marked *scope, Ticks now)
{
    return span_from(track, scope, scope->start, now);
}

void
track_keep_span(const Track *track, Ticks now)
{
    timeline_add(track->strip->timeline, span_of_call(track, track->top, now));
}

static void
begin_stretch(Strip *strip, Ticks now)
{
    if (!strip->has_switched || is_later(now, strip->switched)) {
        strip->has_switched = true;
        strip->switched = now;
    }
}

void
spans_park(Track *track, Ticks now)
{
    Strip *strip = track->strip;
    for (const ProfilerContext *call = track->top; call != &track->bottom; call = call->below) {
        timeline_add(strip->timeline, span_of_call(track, call, now));
    }
    begin_stretch(strip, now);
}

static Marked *
scope_new(Marked *outer, const void *task, RegionKey owner, const Mark *mark, Ticks now)
{
    const char *const texts[] = {mark->name, mark->layer, mark->phase};
    size_t size = strlen(texts[0]) + strlen(texts[1]) + strlen(texts[2]) + 3;
    Marked *scope = malloc(sizeof(Marked) + size);
    if (scope != NULL) {
        *scope = (Marked){outer, task, owner, .start = now};
        for (size_t i = 0; i < Py_ARRAY_LENGTH(texts); i++) {
            memcpy(scope->texts + scope->size, texts[i], strlen(texts[i]) + 1);
            scope->size += strlen(texts[i]) + 1;
        }
    }
    return scope;
}

/* Closes the scopes from `top` out to `last`, which stays open. */
static void
close_down_to(const Track *track, Marked *top, const Marked *last, Ticks now)
{
    for (Marked *outer; top != last; top = outer) {
        outer = top->outer;
        Span span = span_of_scope(track, top, now);
        span.owns = true;
        timeline_add(track->strip->timeline, span);
    }
}

bool
spans_mark(Track *track, const void *task, MarkStep step, RegionKey owner, const Mark *mark,
           Ticks now)
{
    PausedSet *open = &track->strip->scopes;
    Marked *top = paused_take(open, task).what, *closing = step == MARK_ENTER ? NULL : top;
    while (closing != NULL && closing->owner != owner) {
        closing = closing->outer;
    }
    bool opens = step == MARK_ENTER || (step == MARK_SWITCH && closing != NULL);
    if (closing != NULL) {
        Marked *outer = closing->outer;
        close_down_to(track, top, outer, now);
        top = outer;
    }
    Marked *next = opens ? scope_new(top, task, owner, mark, now) : top;
    if (next != NULL && paused_add(open, (Paused){.key = task, .what = next})) {
        return true;
    }
    /* With one missing, its end could be taken for another's. */
    close_down_to(track, next ? next : top, NULL, now);
    return !opens && top == NULL;
}

void
spans_close_scopes(Track *track, Ticks now)
{
    size_t index = 0;
    for (const Paused *task; (task = paused_next(&track->strip->scopes, &index));) {
        close_down_to(track, task->what, NULL, now);
    }
    paused_clear(&track->strip->scopes);
}

void
spans_restart(Track *track, Ticks now)
{
    begin_stretch(track->strip, now); /* calls made without the GIL are yet to come */
    size_t index = 0;
    for (const Paused *task; (task = paused_next(&track->strip->scopes, &index));) {
        for (Marked *scope = task->what; scope != NULL; scope = scope->outer) {
            scope->start = now;
        }
    }
}
