#include "profile/engine/lines.h"

Lines *
lines_new(atomic_bool *starved)
{
    Lines *lines = PyMem_Malloc(sizeof(Lines));
    if (lines != NULL) {
        table_init(&lines->lines, sizeof(Line), HEAP_PYTHON);
        table_init(&lines->calls, sizeof(LineCall), HEAP_PYTHON);
        lines->starved = starved;
    }
    return lines;
}

void
lines_free(Lines *lines)
{
    if (lines != NULL) {
        Cursor cursor = table_cursor(&lines->lines);
        for (const Line *line; (line = cursor_next(&cursor));) {
            PyMem_Free(line->starts);
        }
        table_free(&lines->lines);
        table_free(&lines->calls);
        PyMem_Free(lines);
    }
}

static Py_NO_INLINE void *
add_record(Lines *lines, Table *table, void *parent, const void *key)
{
    void *record = table_add(table, parent, key);
    if (record == NULL) {
        *lines->starved = true;
    }
    return record;
}

static inline Line *
ensure_line(Lines *lines, Entry *function, int number)
{
    const void *key = (const void *)(intptr_t)number; /* NOLINT(performance-no-int-to-ptr) */
    Line *line = table_find(&lines->lines, function, key);
    if (likely(line != NULL)) {
        return line;
    }
    line = add_record(lines, &lines->lines, function, key);
    if (line != NULL) {
        line->number = number;
    }
    return line;
}

static inline Line *
ensure_first_line(Lines *lines, Entry *function)
{
    return ensure_line(lines, function, ((PyCodeObject *)function->name)->co_firstlineno);
}

static LineCall *
ensure_call(Lines *lines, Line *line, const Entry *callee)
{
    LineCall *call = table_find(&lines->calls, line, callee);
    return likely(call) ? call : add_record(lines, &lines->calls, line, callee);
}

void
lines_change_levels(const ProfilerContext *caller, int change)
{
    const LineContext *context = caller->below ? (const LineContext *)caller : NULL;
    if (context != NULL && context->line != NULL) {
        context->line->recursion.level += change;
    }
    if (context != NULL && context->from != NULL) {
        context->from->recursion.level += change;
    }
}

void
lines_enter(Lines *lines, ProfilerContext *top)
{
    LineContext *context = (LineContext *)top;
    LineContext *caller = top->below->below ? (LineContext *)top->below : NULL;
    Entry *function = context->call.function;
    context->from = NULL;
    if (caller != NULL && caller->line != NULL) {
        caller->line_is_assumed = false;
        context->from = ensure_call(lines, caller->line, function);
    }
    lines_change_levels(top->below, +1);
    context->line = entry_is_code(function) ? ensure_first_line(lines, function) : NULL;
    context->starts = context->line ? context->line->starts : NULL;
    context->last_offset = INT_MAX;
    context->line_is_assumed = true;
    context->line_start = context->line_children = 0;
}

static inline void
credit_line(const LineContext *context, Ticks since_start, Ticks children, int sign)
{
    if (context->line != NULL) {
        Ticks elapsed = (since_start - context->line_start) * (Ticks)sign;
        context->line->self_time += elapsed - (children - context->line_children) * (Ticks)sign;
        recursion_credit(&context->line->recursion, 0, elapsed);
    }
}

void
lines_credit(const ProfilerContext *call, Ticks now, Ticks above, int sign)
{
    const LineContext *context = (const LineContext *)call;
    credit_line(context, now - call->start, call->children_time + above, sign);
    if (context->from != NULL) {
        context->from->calls += sign;
        recursion_credit(&context->from->recursion, 0, (now - call->start) * (Ticks)sign);
    }
}

void
lines_leave(const ProfilerContext *top, Ticks now)
{
    lines_credit(top, now, 0, +1);
    lines_change_levels(top->below, -1);
}

bool
lines_set_starts(Lines *lines, ProfilerContext *top, uint8_t *starts)
{
    Line *first = ensure_first_line(lines, top->function);
    if (first != NULL && first->starts == NULL) {
        first->starts = starts;
    }
    else {
        PyMem_Free(starts);
    }
    ((LineContext *)top)->starts = first ? first->starts : NULL;
    return lines_have_starts(top);
}

static inline bool
starts_run(const LineContext *context, int number, int offset)
{
    size_t unit = (size_t)offset / 2;
    bool within = unit < (size_t)Py_SIZE(context->call.function->name);
    LineStart start = likely(within) ? context->starts[unit] : LINE_STARTS;
    if (start != LINE_LOOPS) {
        return start == LINE_STARTS;
    }
    /* Only a jump back raises an event for the line that is running already. */
    return offset <= context->last_offset || (context->line && context->line->number == number);
}

void
lines_reach(Lines *lines, ProfilerContext *top, int number, int offset, Ticks now)
{
    LineContext *context = (LineContext *)top;
    bool is_hit = starts_run(context, number, offset);
    context->last_offset = offset;
    /* Time before the first line event goes to that line, so lines add up to their function. */
    if (likely(!context->line_is_assumed)) {
        credit_line(context, now - context->call.start, context->call.children_time, +1);
        context->line_start = now - context->call.start;
        context->line_children = context->call.children_time;
    }
    context->line_is_assumed = false;
    context->line = ensure_line(lines, context->call.function, number);
    if (likely(context->line)) {
        context->line->hits += is_hit;
        context->line->events++;
    }
}

void
lines_resume(Lines *lines, ProfilerContext *top, int number)
{
    LineContext *context = (LineContext *)top;
    if (context->line != NULL && context->line->number != number && number >= 0) {
        context->line = ensure_line(lines, context->call.function, number);
        context->line_is_assumed = false;
    }
}

static Line *
counterpart_of_line(Lines *target, const Line *line, Entry *const *entries)
{
    return ensure_line(target, entries[((const Entry *)line->record.parent)->index], line->number);
}

static LineCall *
counterpart_of_call(Lines *target, const LineCall *call, Entry *const *entries)
{
    return ensure_call(target, counterpart_of_line(target, call->record.parent, entries),
                       entries[((const Entry *)call->record.key)->index]);
}

bool
lines_match(Lines *target, const Lines *other, Entry *const *entries)
{
    Cursor lines = table_cursor(&other->lines), calls = table_cursor(&other->calls);
    for (const Line *line; (line = cursor_next(&lines));) {
        if (counterpart_of_line(target, line, entries) == NULL) {
            return false;
        }
    }
    for (const LineCall *call; (call = cursor_next(&calls));) {
        if (counterpart_of_call(target, call, entries) == NULL) {
            return false;
        }
    }
    return true;
}

void
lines_add(Lines *target, const Lines *other, Entry *const *entries)
{
    Cursor lines = table_cursor(&other->lines), calls = table_cursor(&other->calls);
    for (const Line *line; (line = cursor_next(&lines));) {
        Line *sum = counterpart_of_line(target, line, entries);
        assert(sum != NULL);
        sum->hits += line->hits;
        sum->events += line->events;
        sum->self_time += line->self_time;
        sum->recursion.total_time += line->recursion.total_time;
    }
    for (const LineCall *call; (call = cursor_next(&calls));) {
        LineCall *sum = counterpart_of_call(target, call, entries);
        assert(sum != NULL);
        sum->calls += call->calls;
        sum->recursion.total_time += call->recursion.total_time;
    }
}
