#include "profile/read_spans.h"

static void
append(SpansCopy *copy, Span span, bool is_scope, int64_t serial)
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

bool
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
        size_t index = 0;
        for (const Paused *task; (task = paused_next(&track->timeline->scopes, &index));) {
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
        append(copy, *span, span->owns, span->serial);
    }
    return true;
}

void
spans_copy_open(SpansCopy *copy, const Track *track, Ticks now)
{
    int64_t serial = UINT32_MAX; /* after all that have ended */
    for (const ProfilerContext *call = track->top; call != &track->bottom; call = call->below) {
        append(copy, track_span(track, call, now), false, serial++);
    }
    size_t index = 0;
    for (const Paused *task; (task = paused_next(&track->timeline->scopes, &index));) {
        for (const TimelineScope *scope = task->what; scope != NULL; scope = scope->outer) {
            append(copy, span_of_scope(track->timeline, scope, now, track_clock_offset(track)),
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

bool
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
    size_t index = 0;
    for (const Paused *stack; (stack = paused_next(&track->parked_stacks, &index));) {
        add_open_calls(longest->cells[0], track, stack->what, stack->since);
    }
    return true;
}

PyObject *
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
