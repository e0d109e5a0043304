#include "profile/engine/track.h"

#include <math.h>

Track no_track = {.top = &no_track.bottom, .bottom.subentry = &no_track.outside};

Track *
track_new(double unit, NodeBudget *budget)
{
    Track *track = PyMem_Calloc(1, sizeof(Track));
    if (track == NULL) {
        return NULL;
    }
    if (budget != NULL) {
        track->tree = tree_new(budget);
        if (track->tree == NULL) {
            PyMem_Free(track);
            return NULL;
        }
        track->bottom.node = &track->tree->root;
    }
    table_init(&track->entries, sizeof(Entry), HEAP_PYTHON);
    table_init(&track->subentries, sizeof(Subentry), HEAP_PYTHON);
    track->bottom.subentry = &track->outside;
    track->bottom.function = &track->nobody;
    track->top = &track->bottom;
    track->unit = unit;
    return track;
}

void
track_free(Track *track)
{
    for (Track *next; track != NULL; track = next) {
        next = track->next;
        assert(track->parked_stacks.slots == NULL && track->suspended.slots == NULL);
        for (ProfilerContext *context = track->bottom.above, *above; context; context = above) {
            above = context->above;
            PyMem_Free(context);
        }
        Cursor cursor = table_cursor(&track->entries);
        for (Entry *entry; (entry = cursor_next(&cursor));) {
            Py_DECREF(entry->name);
        }
        table_free(&track->entries);
        table_free(&track->subentries);
        tree_free(track->tree);
        lines_free(track->lines);
        assert(track->strip == NULL || track->strip->scopes.slots == NULL);
        PyMem_Free(track->strip);
        Py_XDECREF(track->thread_name);
        PyMem_Free(track);
    }
}

Entry *
track_ensure_entry(Track *track, const void *key, PyObject *name)
{
    Entry *entry = track_find_entry(track, key);
    if (entry != NULL) {
        return entry;
    }
    entry = table_add(&track->entries, NULL, key);
    if (entry != NULL) {
        entry->name = Py_NewRef(name);
        entry->index = track->entries.count - 1;
    }
    return entry;
}

static Subentry *
ensure_subentry(Track *track, Entry *caller, Entry *callee)
{
    Subentry *subentry = table_find(&track->subentries, caller, callee->record.key);
    subentry = subentry ? subentry : table_add(&track->subentries, caller, callee->record.key);
    if (subentry != NULL) {
        subentry->callee = callee;
    }
    return subentry;
}

Subentry *
track_prepare_call(Track *track, const void *key, PyObject *name)
{
    if (track->top->above == NULL) {
        ProfilerContext *context =
            PyMem_Malloc(track->lines ? sizeof(LineContext) : sizeof(ProfilerContext));
        if (context == NULL) {
            return NULL;
        }
        *context = (ProfilerContext){.below = track->top};
        track->top->above = context;
    }
    Entry *callee = track_ensure_entry(track, key, name);
    if (callee == NULL || ensure_subentry(track, track_caller(track), callee) == NULL) {
        return NULL;
    }
    return track_find_call(track, key);
}

void
track_swap_figures(Track *track, Track *empty)
{
    const Track full = *track;
    track->entries = empty->entries;
    track->subentries = empty->subentries;
    track->tree = empty->tree;
    track->lines = empty->lines;
    track->latest = NULL;
    track->bottom.node = empty->bottom.node;
    empty->entries = full.entries;
    empty->subentries = full.subentries;
    empty->tree = full.tree;
    empty->lines = full.lines;
}

void
track_leave_all(Track *track, Ticks now)
{
    while (track_has_open_calls(track)) {
        track_leave(track, now);
    }
}

Ticks
track_cpu_time(Track *track)
{
    bool own = track->thread_id == PyThreadState_GetID(PyThreadState_Get());
    Ticks reading = own ? cpu_clock_read_own() : cpu_clock_read(track->cpu_clock);
    Stopwatch *stopwatch = &track->stopwatch;
    if (reading > (own ? 0 : stopwatch->last.ticks)) { /* another's may lag behind its own */
        stopwatch->last.valid &= reading >= stopwatch->last.ticks;
        stopwatch_advance(stopwatch, (TimerReading){.valid = true, .ticks = reading});
    }
    return stopwatch->now;
}

bool
track_is_inside(const Track *track, const void *key)
{
    if (likely(track_top_is(track, key))) {
        return true;
    }
    const Entry *entry = track_find_entry(track, key);
    return entry != NULL && entry->recursion.level > 0;
}

void
track_leave_through(Track *track, const void *key, Ticks now)
{
    if (!track_is_inside(track, key)) {
        return;
    }
    while (!track_top_is(track, key)) {
        track_leave(track, now);
    }
    track_leave(track, now);
}

static Ticks
scaled(Ticks ticks, double scale)
{
    if (scale == 1.0) {
        return ticks;
    }
    const double limit = (double)(INT64_C(1) << 62);
    return (Ticks)llround(fmax(-limit, fmin(ticks_to_seconds(ticks, scale), limit)));
}

static void
recursion_add(Recursion *target, const Recursion *source, double scale)
{
    target->recursive_calls += source->recursive_calls;
    target->total_time += scaled(source->total_time, scale);
}

/* Finds or adds the counterpart in `target` of each entry of `source`, then of each subentry. */
static bool
match_records(Track *target, const Track *source, void **counterparts)
{
    void **next = counterparts;
    Cursor cursor = table_cursor(&source->entries);
    for (const Entry *entry; (entry = cursor_next(&cursor)); next++) {
        *next = track_ensure_entry(target, entry->record.key, entry->name);
        if (*next == NULL) {
            return false;
        }
    }
    cursor = table_cursor(&source->subentries);
    for (const Subentry *subentry; (subentry = cursor_next(&cursor)); next++) {
        const Entry *caller = subentry_caller(subentry);
        *next = ensure_subentry(target, caller ? counterparts[caller->index] : &target->nobody,
                                counterparts[subentry->callee->index]);
        if (*next == NULL) {
            return false;
        }
    }
    return true;
}

static void
add_figures(const Track *source, void *const *counterparts, double scale)
{
    Cursor cursor = table_cursor(&source->entries);
    for (const Entry *entry; (entry = cursor_next(&cursor));) {
        Entry *sum = *counterparts++;
        recursion_add(&sum->recursion, &entry->recursion, scale);
        sum->longest_call = Py_MAX(sum->longest_call, entry->longest_call); /* never scaled */
        sum->invocations += entry->invocations;
        sum->suspended_time += scaled(entry->suspended_time, scale);
    }
    cursor = table_cursor(&source->subentries);
    for (const Subentry *subentry; (subentry = cursor_next(&cursor));) {
        Subentry *sum = *counterparts++;
        sum->calls += subentry->calls;
        sum->inline_time += scaled(subentry->inline_time, scale);
        recursion_add(&sum->recursion, &subentry->recursion, scale);
    }
}

static const void *
counterpart_of(const void *entry, const void *counterparts)
{
    return ((void *const *)counterparts)[((const Entry *)entry)->index];
}

bool
track_merge(Track *target, const Track *source, double scale)
{
    size_t count = source->entries.count + source->subentries.count;
    size_t node_count = target->tree ? source->tree->nodes.count + 1 : 0;
    void **counterparts = (void **)PyMem_Calloc(count, sizeof(void *));
    Node **nodes = (Node **)PyMem_Calloc(node_count, sizeof(Node *));
    bool matched = counterparts && nodes && match_records(target, source, counterparts);
    if (matched && target->lines != NULL) {
        matched = lines_match(target->lines, source->lines, (Entry **)counterparts);
    }
    if (matched && target->lines != NULL) {
        lines_add(target->lines, source->lines, (Entry **)counterparts);
    }
    if (matched) {
        add_figures(source, counterparts, scale);
    }
    if (matched && target->tree != NULL) {
        tree_absorb(target->tree, source->tree, nodes, counterpart_of, (void *)counterparts);
    }
    PyMem_Free((void *)nodes);
    PyMem_Free((void *)counterparts);
    return matched;
}
