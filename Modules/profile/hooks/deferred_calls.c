#include "profile/hooks/deferred_calls.h"

#include "profile/engine/c_names.h"

static const size_t MAX_PATHS = 250000, MAX_TIMED_CALLS = 1 << 18;

/* A path of calls. One without a parent is a stretch: all that was called from one of the track's
 * open calls. It ends when that call returns, and the next stretch begins. */
typedef struct Path {
    Record record;
    struct Path *first_child, *last_child, *next;
    int64_t calls; /* finished ones */
    Ticks total_time;
    int64_t longest_call;
    Ticks moment;         /* when its open call began, or the stretch ended */
    const void *returned; /* the function that ended the stretch */
    bool open;
} Path;

typedef struct {
    const void *function;
    Ticks start;
    int64_t duration;
} TimedCall;

struct DeferredCalls {
    Table paths;
    Path first_stretch;
    Path *top;
    size_t unrecorded; /* calls that are open above `top` */
    bool lost_calls;

    /* The calls longer than `threshold`. The real timeline may be freed while the GIL is away. */
    TimedCall *timed;
    size_t timed_count, timed_room;
    int64_t threshold;
};

DeferredCalls *
deferred_new(bool with_timeline)
{
    DeferredCalls *deferred = calloc(1, sizeof(DeferredCalls));
    if (deferred != NULL) {
        table_init(&deferred->paths, sizeof(Path), HEAP_SYSTEM);
        deferred->top = &deferred->first_stretch;
        deferred->threshold = with_timeline ? 0 : INT64_MAX;
    }
    return deferred;
}

void
deferred_free(DeferredCalls *deferred)
{
    if (deferred != NULL) {
        table_free(&deferred->paths);
        free(deferred->timed);
        free(deferred);
    }
}

static Path *
add_path(DeferredCalls *deferred, Path *parent, const void *key)
{
    Path *path =
        deferred->paths.count < MAX_PATHS ? table_add(&deferred->paths, parent, key) : NULL;
    if (path == NULL) {
        deferred->lost_calls = true;
    }
    else if (parent != NULL) {
        *(parent->last_child ? &parent->last_child->next : &parent->first_child) = path;
        parent->last_child = path;
    }
    return path;
}

void
deferred_enter(DeferredCalls *deferred, const void *function, Ticks now)
{
    Path *path = NULL;
    if (likely(deferred->unrecorded == 0)) {
        path = table_find(&deferred->paths, deferred->top, function);
        path = likely(path) ? path : add_path(deferred, deferred->top, function);
    }
    if (unlikely(path == NULL)) {
        deferred->unrecorded++;
        return;
    }
    path->moment = now;
    path->open = true;
    deferred->top = path;
}

static void
drop_shortest(DeferredCalls *deferred)
{
    while (deferred->timed_count > deferred->timed_room / 4 * 3) {
        deferred->threshold += deferred->threshold / 4 + 1;
        size_t kept = 0;
        for (size_t i = 0; i < deferred->timed_count; i++) {
            if (deferred->timed[i].duration > deferred->threshold) {
                deferred->timed[kept++] = deferred->timed[i];
            }
        }
        deferred->timed_count = kept;
    }
}

static void
keep_timed(DeferredCalls *deferred, TimedCall call)
{
    if (deferred->timed_count == MAX_TIMED_CALLS) {
        drop_shortest(deferred);
    }
    else if (deferred->timed_count == deferred->timed_room) {
        size_t room = deferred->timed_room ? 2 * deferred->timed_room : 16;
        TimedCall *larger = realloc(deferred->timed, room * sizeof(TimedCall));
        if (larger == NULL) {
            deferred->threshold = call.duration;
            return;
        }
        deferred->timed = larger;
        deferred->timed_room = room;
    }
    deferred->timed[deferred->timed_count++] = call;
}

void
deferred_leave(DeferredCalls *deferred, const void *function, Ticks now)
{
    if (unlikely(deferred->unrecorded > 0)) {
        deferred->unrecorded--;
        return;
    }
    while (deferred->top->open) { /* more than once only after a longjmp */
        Path *path = deferred->top;
        int64_t elapsed = (int64_t)(now - path->moment);
        path->calls++;
        path->total_time += (Ticks)elapsed;
        path->longest_call = Py_MAX(path->longest_call, elapsed);
        if (unlikely(elapsed > deferred->threshold)) {
            keep_timed(deferred, (TimedCall){path->record.key, path->moment, elapsed});
        }
        path->open = false;
        deferred->top = path->record.parent;
        if (likely(path->record.key == function)) {
            return;
        }
    }
    Path *stretch = deferred->top, *next = add_path(deferred, NULL, stretch);
    if (next != NULL) {
        stretch->returned = function;
        stretch->moment = now;
        deferred->top = stretch->next = next;
    }
}

/* Counts finished calls that had the same path as the track's open one. */
static void
credit(Track *track, int64_t calls, Ticks time)
{
    track_credit(track, track->top, calls, time);
    track->top->subentry->inline_time += time;
    track->top->below->children_time += time;
}

/* Takes the next child off a path. An open one comes last, because it stays on the track. */
static Path *
take_child(Path *parent)
{
    Path **link = &parent->first_child;
    if (*link != NULL && (*link)->open && (*link)->next != NULL) {
        link = &(*link)->next;
    }
    Path *child = *link;
    if (child != NULL) {
        *link = child->next;
    }
    return child;
}

static bool
graft_stretch(Path *stretch, Track *track, Ticks offset)
{
    for (Path *path = stretch;;) {
        Path *child = take_child(path);
        if (child != NULL) {
            Subentry *subentry = c_names_prepare_call(track, child->record.key);
            if (subentry == NULL) {
                return false;
            }
            track_enter(track, subentry, child->moment + offset);
            credit(track, child->calls, child->total_time);
            Entry *function = subentry->callee;
            function->longest_call = Py_MAX(function->longest_call, child->longest_call);
            path = child;
        }
        else if (path == stretch || path->open) {
            return true;
        }
        else { /* track_leave counts a call too many, which takes no time */
            credit(track, -1, 0);
            track_leave(track, track->top->start);
            path = path->record.parent;
        }
    }
}

/* This must follow the graft, which gives each span's function an entry. */
static void
add_spans(const DeferredCalls *deferred, const Track *track)
{
    Timeline *timeline = track->timeline->shared;
    timeline_raise(timeline, deferred->threshold);
    for (size_t i = 0; i < deferred->timed_count; i++) {
        const TimedCall *call = &deferred->timed[i];
        Ticks end = call->start + (Ticks)call->duration;
        timeline_add(timeline, span_of_call(track->timeline, call->function, call->start, end,
                                            track_clock_offset(track)));
    }
}

bool
deferred_graft(DeferredCalls *deferred, Track *track, Ticks offset, Ticks now)
{
    track->unwinding++;
    for (Path *stretch = &deferred->first_stretch;; stretch = stretch->next) {
        if (!graft_stretch(stretch, track, offset)) {
            track_leave_all(track, now);
            return false;
        }
        if (stretch->next == NULL) {
            if (track->timeline != NULL) {
                add_spans(deferred, track);
            }
            return !deferred->lost_calls;
        }
        track_leave_through(track, stretch->returned, stretch->moment + offset);
    }
}
