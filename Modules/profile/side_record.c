#include "profile/side_record.h"

#include "profile/c_names.h"

enum {
    MOST_PATHS = 250000
};

/* A path of calls. One without a parent is a stretch: all that was called from one of the track's
 * open calls. It ends when that call returns, and the next stretch begins. */
typedef struct Path {
    Record record;
    struct Path *first_child, *last_child, *next;
    int64_t calls; /* finished ones */
    Ticks total_time;
    Ticks moment;         /* when its open call began, or the stretch ended */
    const void *returned; /* the function that ended the stretch */
    bool open;
} Path;

struct SideRecord {
    Table paths;
    Path first_stretch;
    Path *top;
    size_t unrecorded; /* calls that are open above `top` */
    bool lost_calls;
};

SideRecord *
side_new(void)
{
    SideRecord *side = calloc(1, sizeof(SideRecord));
    if (side != NULL) {
        table_init(&side->paths, sizeof(Path), HEAP_SYSTEM);
        side->top = &side->first_stretch;
    }
    return side;
}

void
side_free(SideRecord *side)
{
    if (side != NULL) {
        table_free(&side->paths);
        free(side);
    }
}

static Path *
add_path(SideRecord *side, Path *parent, const void *key)
{
    Path *path = side->paths.count < MOST_PATHS ? table_add(&side->paths, parent, key) : NULL;
    if (path == NULL) {
        side->lost_calls = true;
    }
    else if (parent != NULL) {
        *(parent->last_child ? &parent->last_child->next : &parent->first_child) = path;
        parent->last_child = path;
    }
    return path;
}

void
side_enter(SideRecord *side, const void *function, Ticks now)
{
    Path *path = NULL;
    if (likely(side->unrecorded == 0)) {
        path = table_find(&side->paths, side->top, function);
        path = likely(path) ? path : add_path(side, side->top, function);
    }
    if (unlikely(path == NULL)) {
        side->unrecorded++;
        return;
    }
    path->moment = now;
    path->open = true;
    side->top = path;
}

void
side_leave(SideRecord *side, const void *function, Ticks now)
{
    if (unlikely(side->unrecorded > 0)) {
        side->unrecorded--;
        return;
    }
    while (side->top->open) { /* more than once only after a longjmp */
        Path *path = side->top;
        path->calls++;
        path->total_time += now - path->moment;
        path->open = false;
        side->top = path->record.parent;
        if (likely(path->record.key == function)) {
            return;
        }
    }
    Path *stretch = side->top, *next = add_path(side, NULL, stretch);
    if (next != NULL) {
        stretch->returned = function;
        stretch->moment = now;
        side->top = stretch->next = next;
    }
}

/* Counts finished calls that had the same path as the track's open one. */
static void
credit(Track *track, int64_t calls, Ticks time)
{
    ProfilerContext *context = track->top;
    Subentry *subentry = context->subentry;
    subentry->calls += calls;
    subentry->inline_time += time;
    context->below->children_time += time;
    recursion_credit(&subentry->recursion, calls, time);
    recursion_credit(&subentry->callee->recursion, calls, time);
    if (track->tree != NULL && context->node != NULL) {
        context->node->calls += calls;
        context->node->total_time += time;
    }
    else if (track->tree != NULL && context->below->node != NULL) {
        context->below->node->truncated_calls += calls;
        context->below->node->truncated_time += time;
    }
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
            path = child;
        }
        else if (path == stretch || path->open) {
            return true;
        }
        else { /* leaving counts a call of its own, here one that takes no time */
            credit(track, -1, 0);
            track_leave(track, track->top->start);
            path = path->record.parent;
        }
    }
}

bool
side_graft(SideRecord *side, Track *track, Ticks offset, Ticks now)
{
    track->unwinding++;
    for (Path *stretch = &side->first_stretch;; stretch = stretch->next) {
        if (!graft_stretch(stretch, track, offset)) {
            track_leave_all(track, now);
            return false;
        }
        if (stretch->next == NULL) {
            return !side->lost_calls;
        }
        track_leave_through(track, stretch->returned, stretch->moment + offset);
    }
}
