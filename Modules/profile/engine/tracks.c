#include "profile/engine/tracks.h"

#include "profile/engine/awaits.h"

#include <math.h>

static double
unit_for_new_track(const Profiler *profiler)
{
    if (profiler->source == SOURCE_TIMER) {
        return profiler->timeunit > 0 ? profiler->timeunit : 1 / DOUBLE_TIMER_PRECISION;
    }
    return profiler->source == SOURCE_COUNTER ? 0 : NANOSECOND;
}

double
tracks_unit(const Profiler *profiler, double counter_unit)
{
    double unit = unit_for_new_track(profiler);
    return unit > 0 ? unit : counter_unit;
}

/* Whether the track was made under the options in force, which __init__ may have changed. */
static bool
is_current(const Track *track, const Profiler *profiler)
{
    return track->unit == unit_for_new_track(profiler) &&
           (track->tree != NULL) == options_need_tree(&profiler->options) &&
           (track->lines != NULL) == profiler->options.lines;
}

static void
fold_surplus(Profiler *profiler, Track **garbage)
{
    Track **link = &profiler->tracks;
    for (int kept = 0; *link != NULL && kept < SEPARATE_TRACKS; kept++) {
        link = &(*link)->next;
    }
    Track *folded = NULL;
    for (Track *track; (track = *link) != NULL;) {
        bool foldable = track_phase(track) == TRACK_IDLE && is_current(track, profiler);
        if (foldable && folded == NULL) {
            folded = track;
            folded->thread_id = OTHER_TRACKS;
        }
        else if (foldable && track_merge(folded, track, 1.0)) {
            awaits_move(profiler, folded, track);
            *link = track->next;
            track->next = *garbage;
            *garbage = track;
            continue;
        }
        link = &track->next;
    }
}

static bool
add_optional_parts(Track *track, Profiler *profiler, const Thread *thread)
{
    if (profiler->timeline != NULL) {
        track->timeline = PyMem_Calloc(1, sizeof(TrackTimeline));
        if (track->timeline == NULL) {
            return false;
        }
        track->timeline->shared = profiler->timeline;
        track->timeline->thread_id = thread->id;
    }
    track->lines = profiler->options.lines ? lines_new(&profiler->lost_calls) : NULL;
    return track->lines != NULL || !profiler->options.lines;
}

Track *
tracks_for_thread(Profiler *profiler, const Thread *thread, Track **garbage)
{
    Track **link = &profiler->tracks;
    for (; *link != NULL; link = &(*link)->next) {
        if ((*link)->thread_id == thread->id && is_current(*link, profiler)) {
            assert(!(*link)->attached);
            return *link;
        }
    }
    NodeBudget *budget = options_need_tree(&profiler->options) ? &profiler->node_budget : NULL;
    Track *track = *link = track_new(unit_for_new_track(profiler), budget);
    if (track != NULL && !add_optional_parts(track, profiler, thread)) {
        track_free(track); /* it is empty, so no code runs */
        track = *link = NULL;
    }
    if (track != NULL) {
        track->thread_id = thread->id;
        track->attached = true;
        fold_surplus(profiler, garbage);
    }
    return track;
}

Track *
tracks_find_abandoned(const Profiler *profiler)
{
    Track *track = profiler->tracks;
    while (track != NULL && track_phase(track) != TRACK_ABANDONED) {
        track = track->next;
    }
    return track;
}

void
tracks_seal(Profiler *profiler)
{
    double counter_unit = counter_rate_unit(&profiler->rate);
    for (Track *track = profiler->tracks; track != NULL; track = track->next) {
        track_leave_all(track, track->stopwatch.now); /* calls that an external timer left open */
        track->unit = track_unit(track, counter_unit);
    }
}

bool
tracks_sum(const Profiler *profiler, Track *sum)
{
    double counter_unit = counter_rate_unit(&profiler->rate);
    sum->unit = INFINITY; /* take the finest; units differ if __init__ changed the timer */
    for (const Track *track = profiler->tracks; track != NULL; track = track->next) {
        sum->unit = fmin(sum->unit, track_unit(track, counter_unit));
    }
    for (const Track *track = profiler->tracks; track != NULL; track = track->next) {
        if (!track_merge(sum, track, track_unit(track, counter_unit) / sum->unit)) {
            return false;
        }
    }
    return true;
}

void
tracks_forget_shared(Profiler *profiler)
{
    profiler->node_budget.used = 0;
    if (profiler->timeline != NULL) {
        timeline_clear(profiler->timeline);
    }
    if (profiler->timeline != NULL && profiler_is_running(profiler)) {
        timeline_start(profiler->timeline, source_read(profiler->source));
    }
}
