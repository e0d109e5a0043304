#include "scopes/export.h"

typedef struct {
    int64_t parent, region, calls, total_time, truncated_calls, truncated_time;
} NodeRow;

/* With no memory yet, it only measures. */
typedef struct {
    char *memory;
    size_t size;
} Writer;

static void
write_bytes(Writer *writer, const void *data, size_t size)
{
    if (writer->memory != NULL) {
        memcpy(writer->memory + writer->size, data, size);
    }
    writer->size += (size + 7) / 8 * 8;
}

static void
write_number(Writer *writer, int64_t number)
{
    write_bytes(writer, &number, sizeof number);
}

static void
write_text(Writer *writer, const char *text, size_t size)
{
    write_number(writer, (int64_t)size);
    write_bytes(writer, text, size);
}

static void
write_regions(Writer *writer, const Table *regions)
{
    write_number(writer, (int64_t)regions->count);
    Cursor cursor = table_cursor(regions);
    for (const Region *region; (region = cursor_next(&cursor));) {
        write_number(writer, (intptr_t)region->record.key);
        write_number(writer, region->subtract);
        write_bytes(writer, region->faults, sizeof region->faults);
        write_text(writer, region->texts, region->size);
    }
}

static void
add_open_scopes(NodeRow *rows, Log *log, const ScopeStack *stack, Ticks now)
{
    for (size_t i = 0; i < stack->depth; i++) {
        const Node *node = stack->scopes[i].node, *parent = log_node_below(log, stack, i);
        int64_t elapsed = (int64_t)(now - stack->scopes[i].start);
        if (node != NULL) {
            rows[node->index].calls += !stack->scopes[i].resumed;
            rows[node->index].total_time += elapsed;
        }
        else if (parent != NULL) {
            rows[parent->index].truncated_calls += !stack->scopes[i].resumed;
            rows[parent->index].truncated_time += elapsed;
        }
    }
}

static void
write_log(Writer *writer, Log *log, Ticks now)
{
    write_number(writer, (int64_t)log->serial);
    write_text(writer, log->thread_name, strlen(log->thread_name));
    write_number(writer, (int64_t)log->tree.nodes.count + 1);
    size_t start = writer->size;
    Cursor cursor = table_cursor(&log->tree.nodes);
    for (const Node *node = &log->tree.root; node != NULL; node = cursor_next(&cursor)) {
        const Node *parent = node->record.parent;
        NodeRow row = {
            parent ? (int64_t)parent->index : -1,
            (intptr_t)node->record.key,
            node->calls,
            (int64_t)node->total_time,
            node->truncated_calls,
            (int64_t)node->truncated_time,
        };
        write_bytes(writer, &row, sizeof row);
    }
    if (writer->memory != NULL) {
        NodeRow *rows = (NodeRow *)(writer->memory + start);
        add_open_scopes(rows, log, &log->stack, now);
        size_t index = 0;
        for (const Paused *waiting; (waiting = paused_next(&log->other_stacks, &index));) {
            add_open_scopes(rows, log, waiting->what, now);
        }
    }
}

static void
write_session(Writer *writer, const Frozen *session)
{
    write_regions(writer, regions_lock());
    regions_unlock();
    for (Log *log = session->logs; log != NULL; log = log->next) {
        write_log(writer, log, session->now);
    }
}

char *
export_session(const Frozen *session, size_t *size)
{
    Writer measure = {0};
    write_session(&measure, session);
    Writer writer = {.memory = calloc(1, measure.size)};
    if (writer.memory != NULL) {
        write_session(&writer, session);
    }
    *size = writer.size;
    return writer.memory;
}
