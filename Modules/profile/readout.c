#include "profile/readout.h"

#include "profile/engine/awaits.h"
#include "profile/engine/snapshot.h"
#include "profile/engine/threads.h"
#include "profile/engine/tracks.h"

#define CALLS_AND_TIMES "calls:q primitive_calls:q self_time:d total_time:d"
static const char FUNCTIONS[] = CALLS_AND_TIMES " invocations:q suspended_time:d";
static const char EDGES[] = "caller:q callee:q " CALLS_AND_TIMES;
static const char HITS[] = "function:q line:q hits:q events:q self_time:d total_time:d";
static const char LINE_CALLS[] = "function:q line:q callee:q calls:q total_time:d";

/* A track's tables. They are copied with the world stopped, when no Python object may be made. */
typedef struct {
    uint64_t thread_id;
    PyObject *thread_name; /* owned, or NULL */
    PyObject **names;      /* owned; one for each row of `functions` */
    Columns keys, functions, edges, tree, hits, line_calls, longest;
    double unit;
} Copy;

/* Adds what leaving each call of a stack would add. No other stack may be in the levels. */
static void
credit_stack(Track *track, const ProfilerContext *top, Ticks now, int sign)
{
    stack_change_levels(track, top, +1);
    Ticks above = 0;
    for (const ProfilerContext *call = top; call != &track->bottom; call = call->below) {
        Ticks elapsed = now - call->start, time = elapsed * (Ticks)sign;
        track_credit(track, call, sign, time);
        call->subentry->inline_time += time - (call->children_time + above) * (Ticks)sign;
        if (track->lines != NULL) {
            lines_credit(call, now, above, sign);
        }
        track_change_levels(track, call->below, -1);
        above = elapsed;
    }
}

/* With a sign of 1, open calls and waits count as if they ended now. -1 takes that back. */
static void
credit_open(Track *track, Ticks now, Ticks now_for_waits, int sign)
{
    stack_change_levels(track, track->top, -1);
    credit_stack(track, track->top, now, sign);
    for (const Paused *stack = NULL; (stack = paused_next(&track->parked_stacks, stack));) {
        credit_stack(track, stack->what, stack->since, sign);
    }
    stack_change_levels(track, track->top, +1);
    for (const Paused *wait = NULL; (wait = paused_next(&track->suspended, wait));) {
        if (wait->what != NULL) {
            ((Entry *)wait->what)->suspended_time += (now_for_waits - wait->since) * (Ticks)sign;
        }
    }
}

static int64_t
row_of(const void *entry)
{
    return (int64_t)((const Entry *)entry)->index;
}

static bool
copy_lines(Copy *copy, const Lines *lines)
{
    if (!columns_init(&copy->hits, HITS, lines->lines.count) ||
        !columns_init(&copy->line_calls, LINE_CALLS, lines->calls.count)) {
        return false;
    }
    Cursor cursor = table_cursor(&lines->lines);
    for (const Line *line; (line = cursor_next(&cursor));) {
        if (line->events || line->self_time ||
            line->recursion.total_time) { /* the line really ran */
            columns_append(&copy->hits,
                           (int64_t[]){row_of(line->record.parent), line->number, line->hits,
                                       line->events, (int64_t)line->self_time,
                                       (int64_t)line->recursion.total_time});
        }
    }
    cursor = table_cursor(&lines->calls);
    for (const LineCall *call; (call = cursor_next(&cursor));) {
        const Line *line = call->record.parent;
        columns_append(&copy->line_calls, (int64_t[]){row_of(line->record.parent), line->number,
                                                      row_of(call->record.key), call->calls,
                                                      (int64_t)call->recursion.total_time});
    }
    return true;
}

static bool
copy_track(Copy *copy, const Track *track)
{
    size_t count = track->entries.count;
    copy->thread_id = track->thread_id;
    copy->thread_name = Py_XNewRef(track->thread_name);
    copy->names = (PyObject **)PyMem_Calloc(count, sizeof(PyObject *));
    if (copy->names == NULL || !columns_init(&copy->keys, "key:q", count) ||
        !columns_init(&copy->functions, FUNCTIONS, count) ||
        !columns_init(&copy->edges, EDGES, track->subentries.count)) {
        return false;
    }
    Cursor cursor = table_cursor(&track->entries);
    for (const Entry *entry; (entry = cursor_next(&cursor));) {
        copy->names[entry->index] = Py_NewRef(entry->name);
        columns_append(&copy->keys, &(int64_t){(intptr_t)entry->record.key});
        columns_append(&copy->functions,
                       (int64_t[]){0, -entry->recursion.recursive_calls, 0,
                                   (int64_t)entry->recursion.total_time, entry->invocations,
                                   (int64_t)entry->suspended_time});
    }
    /* A function's calls and self time are those of the edges that end in it. */
    int64_t *calls = copy->functions.cells[0], *primitive_calls = copy->functions.cells[1];
    Ticks *self_time = (Ticks *)copy->functions.cells[2];
    cursor = table_cursor(&track->subentries);
    for (const Subentry *edge; (edge = cursor_next(&cursor));) {
        const Entry *caller = subentry_caller(edge);
        int64_t callee = row_of(edge->callee),
                count = Py_MAX(edge->calls, 0); /* see track_uncount */
        calls[callee] += count;
        primitive_calls[callee] += count;
        self_time[callee] += edge->inline_time;
        if (caller != NULL) {
            columns_append(&copy->edges, (int64_t[]){row_of(caller), callee, count,
                                                     count - edge->recursion.recursive_calls,
                                                     (int64_t)edge->inline_time,
                                                     (int64_t)edge->recursion.total_time});
        }
    }
    return (track->tree == NULL || tree_read(track->tree, &copy->tree, row_of)) &&
           (track->lines == NULL || copy_lines(copy, track->lines));
}

/* Frees the copy, and returns it as a dict. With an exception set, it only frees. */
static PyObject *
finish(Copy *copy)
{
    PyObject *names = PyErr_Occurred() ? NULL : PyList_New(0);
    for (size_t i = 0; i < copy->keys.rows; i++) {
        list_append_new(&names, copy->names[i]);
    }
    PyMem_Free((void *)copy->names);
    PyObject *keys = columns_finish(&copy->keys, 0);
    PyObject *functions = columns_finish(&copy->functions, copy->unit);
    PyObject *edges = columns_finish(&copy->edges, copy->unit);
    PyObject *hits = columns_finish(&copy->hits, copy->unit);
    PyObject *line_calls = columns_finish(&copy->line_calls, copy->unit);
    PyObject *longest = columns_finish(&copy->longest, copy->unit);
    PyObject *tree = columns_finish(&copy->tree, copy->unit);
    PyObject *name = copy->thread_name ? copy->thread_name : Py_NewRef(Py_None);
    return Py_BuildValue("{sKsNsNsNsNsNsNsNsNsN}", "number", (unsigned long long)copy->thread_id,
                         "name", name, "codes", names, "keys", keys, "functions", functions,
                         "edges", edges, "tree", tree, "hits", hits, "line_calls", line_calls,
                         "longest", longest);
}

typedef struct {
    Columns spans;
    char *texts;
    size_t text_size;
    Ticks origin;
    int64_t threshold;
    double started;
} SpansCopy;

static void
append_span(SpansCopy *copy, Span span, bool is_scope, int64_t serial)
{
    if (span.duration <= copy->threshold) {
        return;
    }
    const TimelineScope *scope = is_scope ? span.what : NULL;
    if (scope != NULL) {
        memcpy(copy->texts + copy->text_size, scope->texts, scope->size);
        copy->text_size += scope->size;
    }
    if (copy->spans.rows == 0 && copy->started == 0) { /* a timer may read anything at first */
        copy->origin = span.start;
    }
    columns_append(&copy->spans,
                   (int64_t[]){(int64_t)span.thread_id, scope ? (intptr_t)scope->task : 0,
                               scope ? 0 : (intptr_t)span.what,
                               (int64_t)(span.start - copy->origin), span.duration, serial});
}

/* Copies the spans that the timeline has kept, and makes room for those that are still open. */
static bool
spans_copy_kept(SpansCopy *copy, const Profiler *profiler)
{
    const Timeline *timeline = profiler->timeline;
    const Span *end = timeline->spans + timeline->used;
    size_t rows = timeline->used, text_size = 1;
    for (const Span *span = timeline->spans; span < end; span++) {
        text_size += span->owns ? ((const TimelineScope *)span->what)->size : 0;
    }
    for (const Track *track = profiler->tracks; track != NULL; track = track->next) {
        rows += track_depth(track);
        for (const Paused *task = NULL; (task = paused_next(&track->timeline->scopes, task));) {
            for (const TimelineScope *scope = task->what; scope != NULL;
                 scope = scope->outer, rows++) {
                text_size += scope->size;
            }
        }
    }
    copy->threshold = timeline->threshold;
    copy->origin = timeline->origin;
    copy->started = profiler->source == SOURCE_TIMER ? 0 : timeline->started;
    copy->texts = PyMem_Malloc(text_size);
    if (copy->texts == NULL ||
        !columns_init(&copy->spans, "thread:q task:q key:q start:q duration:q serial:q", rows)) {
        return false;
    }
    for (const Span *span = timeline->spans; span < end; span++) {
        append_span(copy, *span, span->owns, span->serial);
    }
    return true;
}

/* Adds the track's open calls and scopes, as if they ended now. */
static void
spans_copy_open(SpansCopy *copy, const Track *track, Ticks now)
{
    int64_t serial = UINT32_MAX; /* after all that have ended */
    for (const ProfilerContext *call = track->top; call != &track->bottom; call = call->below) {
        append_span(copy, track_span(track, call, now), false, serial++);
    }
    for (const Paused *task = NULL; (task = paused_next(&track->timeline->scopes, task));) {
        for (const TimelineScope *scope = task->what; scope != NULL; scope = scope->outer) {
            append_span(copy, span_of_scope(track->timeline, scope, now, track_clock_offset(track)),
                        true, serial++);
        }
    }
}

static void
add_open_calls(int64_t *longest, const Track *track, const ProfilerContext *top, Ticks now)
{
    for (const ProfilerContext *call = top; call != &track->bottom; call = call->below) {
        int64_t *cell = &longest[call->function->index];
        *cell = Py_MAX(*cell, (int64_t)(now - call->start));
    }
}

/* Fills a column with each function's longest call, open calls included. */
static bool
spans_copy_longest(Columns *longest, const Track *track, Ticks now)
{
    if (!columns_init(longest, "longest_call:d", track->entries.count)) {
        return false;
    }
    Cursor cursor = table_cursor(&track->entries);
    for (const Entry *entry; (entry = cursor_next(&cursor));) {
        columns_append(longest, &entry->longest_call);
    }
    add_open_calls(longest->cells[0], track, track->top, now);
    for (const Paused *stack = NULL; (stack = paused_next(&track->parked_stacks, stack));) {
        add_open_calls(longest->cells[0], track, stack->what, stack->since);
    }
    return true;
}

/* Frees the copy, and returns it as Python objects, or None if there is no timeline. */
static PyObject *
spans_finish(SpansCopy *copy, double unit)
{
    PyObject *spans = columns_finish(&copy->spans, unit);
    if (spans != NULL && spans != Py_None) {
        spans = Py_BuildValue("Ny#dLd", spans, copy->texts, (Py_ssize_t)copy->text_size, unit,
                              (long long)copy->threshold, copy->started);
    }
    PyMem_Free(copy->texts);
    return spans;
}

/* Reading is hidden from profilers, or an instrumented allocator would add to the track. */
static void
begin_reading(void)
{
    PyThreadState_EnterTracing(PyThreadState_Get());
    world_stop();
}

static void
end_reading(void)
{
    world_start();
    PyThreadState_LeaveTracing(PyThreadState_Get());
}

PyObject *
readout_tracks(Profiler *profiler, bool clear, PyObject **spans)
{
    begin_reading();
    size_t count = 0;
    for (const Track *track = profiler->tracks; track != NULL; track = track->next) {
        count++;
    }
    double counter_unit = counter_rate_unit(&profiler->rate);
    Copy *copies = PyMem_Calloc(count, sizeof(Copy)), *copy = copies;
    Snapshot *snapshot = copies && clear ? snapshot_begin(profiler, count) : NULL;
    bool copied = copies != NULL && (snapshot != NULL) == clear;
    SpansCopy spans_copy = {0};
    double spans_unit = tracks_unit(profiler, counter_unit);
    bool has_timeline = profiler->timeline != NULL;
    copied = copied && (!has_timeline || spans_copy_kept(&spans_copy, profiler));
    for (Track *track = profiler->tracks; copied && track; track = track->next, copy++) {
        Ticks now = tracks_now(profiler, track), now_for_waits = awaits_now(profiler, track);
        copy->unit = track_unit(track, counter_unit);
        credit_open(track, now, now_for_waits, +1);
        copied = copy_track(copy, track);
        credit_open(track, now, now_for_waits, -1);
        if (copied && has_timeline) {
            spans_copy_open(&spans_copy, track, now);
            copied = spans_copy_longest(&copy->longest, track, now);
        }
    }
    if (snapshot != NULL) {
        snapshot_end(snapshot, copied);
        track_caches_expire(profiler->state);
        context_caches_expire(profiler->state);
    }
    end_reading();
    snapshot_free(snapshot);
    PyObject *list = copied ? PyList_New(0) : PyErr_NoMemory();
    for (size_t i = 0; copies != NULL && i < count; i++) {
        list_append_new(&list, finish(&copies[i]));
    }
    PyMem_Free(copies);
    *spans = spans_finish(&spans_copy, spans_unit);
    return list;
}

PyObject *
readout_finished(Profiler *profiler)
{
    Copy copy = {0};
    Track *sum = track_new(0, NULL);
    begin_reading();
    bool summed = sum != NULL && tracks_sum(profiler, sum);
    end_reading();
    bool copied = summed && copy_track(&copy, sum);
    copy.unit = copied ? sum->unit : 0;
    track_free(sum);
    if (!copied) {
        PyErr_NoMemory();
    }
    return finish(&copy);
}
