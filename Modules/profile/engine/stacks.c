#include "profile/engine/spans.h"

static const char UNCOUNTED = 0; /* its address is the token of a call that does not count */

/* Takes the open calls off the track, and returns the topmost, or NULL. The freelist stays. */
static ProfilerContext *
lift(Track *track)
{
    ProfilerContext *top = track->top, *bottom = &track->bottom;
    if (top == bottom) {
        return NULL;
    }
    for (const ProfilerContext *call = top; call != bottom; call = call->below) {
        track_change_levels(track, call->below, -1);
    }
    bottom->above = top->above;
    if (bottom->above != NULL) {
        bottom->above->below = bottom;
    }
    track->top = bottom;
    return top;
}

/* Puts lifted calls back on a track that has no open ones, `pause` ticks later. */
static void
put_back(Track *track, ProfilerContext *top, Ticks pause)
{
    if (top == NULL) {
        return;
    }
    ProfilerContext *bottom = &track->bottom;
    top->above = bottom->above;
    if (top->above != NULL) {
        top->above->below = top;
    }
    for (ProfilerContext *call = top; call != bottom; call = call->below) {
        track_change_levels(track, call->below, +1);
        call->start += pause;
        bottom->above = call;
    }
    track->top = top;
}

bool
stacks_switch(Track *track, const void *from, const void *to, Ticks now)
{
    if (track->strip != NULL) {
        spans_park(track, now);
    }
    /* A stack is parked under `from` already if the switch back to it went unseen. */
    Paused stale = paused_take(&track->parked_stacks, from);
    ProfilerContext *top = lift(track);
    put_back(track, stale.what, 0);
    track_leave_all(track, stale.since);

    bool parked = top == NULL || paused_add(&track->parked_stacks, (Paused){from, top, now});
    if (!parked) {
        put_back(track, top, 0);
        track_leave_all(track, now);
    }
    Paused next = paused_take(&track->parked_stacks, to);
    put_back(track, next.what, now - next.since);
    return parked;
}

void
stacks_close_parked(Track *track)
{
    ProfilerContext *running = track->parked_stacks.count ? lift(track) : NULL;
    size_t index = 0;
    for (const Paused *stack; (stack = paused_next(&track->parked_stacks, &index));) {
        put_back(track, stack->what, 0);
        track_leave_all(track, stack->since);
    }
    paused_clear(&track->parked_stacks);
    put_back(track, running, 0);
}

size_t
track_depth(const Track *track)
{
    size_t depth = 0;
    for (const ProfilerContext *call = track->top; call != &track->bottom; call = call->below) {
        depth++;
    }
    return depth;
}

OpenCall
open_call_of(const Track *track, const ProfilerContext *call)
{
    const LineContext *context = (const LineContext *)call; /* if the track has lines */
    const Line *line = track->lines && !context->line_is_assumed ? context->line : NULL;
    const Entry *function = call->function;
    return (OpenCall){function->record.key, call->builtin, function->name,
                      line ? line->number : -1};
}

bool
track_reopen(Track *track, OpenCall call, Ticks now)
{
    Subentry *subentry = track_prepare_call(track, call.key, call.name);
    if (subentry != NULL) {
        track_enter(track, subentry, now);
        if (call.token == &UNCOUNTED) {
            track_uncount(track);
        }
        track->top->builtin = call.token;
        if (track->lines != NULL) {
            lines_resume(track->lines, track->top, call.line);
            ((LineContext *)track->top)->line_is_assumed = call.line < 0;
        }
    }
    return subentry != NULL;
}

void
track_uncount(Track *track)
{
    ProfilerContext *call = track->top;
    if (call->builtin == &UNCOUNTED) {
        return;
    }
    call->builtin = &UNCOUNTED;
    call->subentry->calls--;
    recursion_credit(&call->subentry->recursion, -1, 0);
    recursion_credit(&call->function->recursion, -1, 0);
    if (track->tree != NULL) {
        tree_credit(call->node, call->below->node, -1, 0);
    }
    if (track->lines != NULL && ((const LineContext *)call)->from != NULL) {
        ((const LineContext *)call)->from->calls--;
    }
}

static bool
move_running(Track *target, Track *source, Ticks now)
{
    bool moved = true;
    for (const ProfilerContext *call = &source->bottom; moved && call != source->top;) {
        call = call->above;
        moved = track_reopen(target, open_call_of(source, call), now);
    }
    while (track_has_open_calls(source)) {
        track_uncount(source);
        track_leave(source, now);
    }
    if (!moved) { /* with a call missing from the stack, its return could be taken for another's */
        track_leave_all(target, now);
    }
    return moved;
}

bool
stacks_move(Track *target, Track *source, Ticks now)
{
    bool moved = true;
    ProfilerContext *running = lift(source);
    size_t index = 0;
    for (const Paused *stack; (stack = paused_next(&source->parked_stacks, &index));) {
        put_back(source, stack->what, 0);
        moved &= move_running(target, source, stack->since);
        moved &= stacks_switch(target, stack->key, target, stack->since); /* to an empty one */
    }
    paused_clear(&source->parked_stacks);
    put_back(source, running, 0);
    return move_running(target, source, now) && moved;
}
