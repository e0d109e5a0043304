#include "profile/engine/snapshot.h"

#include "profile/engine/awaits.h"
#include "profile/engine/tracks.h"

typedef struct {
    Track *track;
    Track *aside, *empty; /* NULL if the track has nothing open */
    Ticks now, now_for_waits;
} Part;

struct Snapshot {
    Profiler *profiler;
    Track *garbage;
    size_t count;
    Part parts[];
};

/* The new track is freed with the snapshot. */
static Track *
new_track_like(Snapshot *snapshot, const Track *model, bool with_tree)
{
    Track *track = track_new(model->unit, with_tree ? &snapshot->profiler->node_budget : NULL);
    if (track == NULL) {
        return NULL;
    }
    track->next = snapshot->garbage;
    snapshot->garbage = track;
    track->lines = model->lines ? lines_new(&snapshot->profiler->lost_calls) : NULL;
    return model->lines && !track->lines ? NULL : track;
}

static void
move(const Snapshot *snapshot, const Part *part, Track *target, Track *source)
{
    if (!stacks_move(target, source, part->now)) {
        snapshot->profiler->lost_calls = true;
    }
    awaits_carry_over(snapshot->profiler, target, source, part->now_for_waits);
}

Snapshot *
snapshot_begin(Profiler *profiler, size_t track_count)
{
    Snapshot *snapshot = PyMem_Calloc(1, sizeof(Snapshot) + track_count * sizeof(Part));
    if (snapshot == NULL) {
        return NULL;
    }
    snapshot->profiler = profiler;
    for (Track *track = profiler->tracks; track != NULL; track = track->next) {
        Part *part = &snapshot->parts[snapshot->count++];
        part->track = track;
        if (track_phase(track) == TRACK_IDLE && track->suspended.count == 0) {
            continue;
        }
        part->aside = new_track_like(snapshot, track, false);
        part->empty = new_track_like(snapshot, track, track->tree != NULL);
        if (part->aside == NULL || part->empty == NULL) {
            snapshot_free(snapshot); /* its tracks are empty, so no code runs */
            return NULL;
        }
    }
    for (Part *part = snapshot->parts; part < snapshot->parts + snapshot->count; part++) {
        if (part->aside != NULL) {
            part->now = tracks_now(profiler, part->track);
            part->now_for_waits = awaits_now(profiler, part->track);
            move(snapshot, part, part->aside, part->track);
        }
    }
    return snapshot;
}

void
snapshot_end(Snapshot *snapshot, bool drop_values)
{
    Track *previous = NULL;
    if (drop_values) {
        tracks_forget_shared(snapshot->profiler);
    }
    for (const Part *part = snapshot->parts; part < snapshot->parts + snapshot->count; part++) {
        Track *track = part->track;
        if (drop_values && part->aside == NULL) {
            awaits_close(snapshot->profiler, track); /* an ended thread leaves an empty set */
            tracks_remove(snapshot->profiler, previous, &snapshot->garbage);
            continue;
        }
        previous = track;
        if (drop_values) {
            track_swap_values(track, part->empty);
        }
        if (drop_values && track->timeline != NULL) {
            track_timeline_restart(track->timeline, part->now);
        }
        if (part->aside != NULL) {
            move(snapshot, part, track, part->aside);
        }
    }
}

void
snapshot_free(Snapshot *snapshot)
{
    if (snapshot != NULL) {
        track_free(snapshot->garbage);
        PyMem_Free(snapshot);
    }
}
