#include "profile/engine/cut.h"

#include "profile/engine/awaits.h"
#include "profile/engine/spans.h"
#include "profile/engine/tracks.h"

typedef struct {
    Track *track;
    Track *aside, *empty; /* both NULL for a track that nothing goes on with */
    Ticks now, now_for_waits;
} Part;

struct Cut {
    Profiler *profiler;
    Track *garbage;
    size_t count;
    Part parts[];
};

/* It is freed with the cut. */
static Track *
new_track_like(Cut *cut, const Track *model, bool with_tree)
{
    Track *track = track_new(model->unit, with_tree ? &cut->profiler->node_budget : NULL);
    if (track == NULL) {
        return NULL;
    }
    track->next = cut->garbage;
    cut->garbage = track;
    track->lines = model->lines ? lines_new(&cut->profiler->lost_calls) : NULL;
    return model->lines && !track->lines ? NULL : track;
}

static void
move(const Cut *cut, const Part *part, Track *target, Track *source)
{
    if (!stacks_move(target, source, part->now)) {
        cut->profiler->lost_calls = true;
    }
    awaits_carry_over(cut->profiler, target, source, part->now_for_waits);
}

Cut *
cut_begin(Profiler *profiler, size_t track_count)
{
    Cut *cut = PyMem_Calloc(1, sizeof(Cut) + track_count * sizeof(Part));
    if (cut == NULL) {
        return NULL;
    }
    cut->profiler = profiler;
    for (Track *track = profiler->tracks; track != NULL; track = track->next) {
        Part *part = &cut->parts[cut->count++];
        part->track = track;
        if (track_phase(track) == TRACK_IDLE && track->suspended.count == 0) {
            continue;
        }
        part->aside = new_track_like(cut, track, false);
        part->empty = new_track_like(cut, track, track->tree != NULL);
        if (part->aside == NULL || part->empty == NULL) {
            cut_free(cut); /* its tracks are empty, so no code runs */
            return NULL;
        }
    }
    for (Part *part = cut->parts; part < cut->parts + cut->count; part++) {
        if (part->aside != NULL) {
            part->now = tracks_now(profiler, part->track);
            part->now_for_waits = awaits_now(profiler, part->track);
            move(cut, part, part->aside, part->track);
        }
    }
    return cut;
}

void
cut_end(Cut *cut, bool drop_figures)
{
    Track **link = &cut->profiler->tracks;
    if (drop_figures) {
        tracks_forget_shared(cut->profiler);
    }
    for (const Part *part = cut->parts; part < cut->parts + cut->count; part++) {
        Track *track = part->track;
        if (drop_figures && part->aside == NULL) {
            *link = track->next;
            track->next = cut->garbage;
            cut->garbage = track;
            continue;
        }
        link = &track->next;
        if (drop_figures) {
            track_swap_figures(track, part->empty);
        }
        if (drop_figures && track->strip != NULL) {
            spans_restart(track, part->now);
        }
        if (part->aside != NULL) {
            move(cut, part, track, part->aside);
        }
    }
}

void
cut_free(Cut *cut)
{
    if (cut != NULL) {
        track_free(cut->garbage);
        PyMem_Free(cut);
    }
}
