#include "profile/engine/track.h"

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
