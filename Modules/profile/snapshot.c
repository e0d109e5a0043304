#include "profile/snapshot.h"

#include "profile/engine/awaits.h"
#include "profile/engine/tracks.h"

enum {
    ENTRY_WIDTH = 5,
    SUBENTRY_WIDTH = 6,
    NODE_WIDTH = 6,
    OPEN_CALL_WIDTH = 6
};

/* Made with the world stopped, so it holds no object whose creation could start a collection. */
typedef struct {
    PyObject *thread_name; /* all owned */
    PyObject *entries, *subentries, *nodes, *open_calls;
    PyObject **names;
    size_t name_count;
    uint64_t thread_id;
    double unit;
} Copy;

static PyObject *
new_rows(size_t count, size_t width)
{
    return PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(count * width * sizeof(int64_t)));
}

static void
put_row(PyObject *rows, size_t index, const int64_t *row, size_t width)
{
    memcpy(PyBytes_AS_STRING(rows) + index * width * sizeof *row, row, width * sizeof *row);
}

static int64_t
entry_row(const Entry *entry)
{
    return entry ? (int64_t)entry->index : -1;
}

static int64_t
node_row(const Node *node)
{
    return node ? (int64_t)node->index : -1;
}

static void
copy_functions(Copy *copy, const Track *track)
{
    Cursor cursor = table_cursor(&track->entries);
    for (const Entry *entry; (entry = cursor_next(&cursor));) {
        int64_t row[ENTRY_WIDTH] = {(intptr_t)entry->record.key, entry->recursion.recursive_calls,
                                    (int64_t)entry->recursion.total_time, entry->invocations,
                                    (int64_t)entry->suspended_time};
        put_row(copy->entries, entry->index, row, ENTRY_WIDTH);
        copy->names[copy->name_count++] = Py_NewRef(entry->name);
    }
    cursor = table_cursor(&track->subentries);
    size_t index = 0;
    for (const Subentry *subentry; (subentry = cursor_next(&cursor)); index++) {
        int64_t row[SUBENTRY_WIDTH] = {
            entry_row(subentry_caller(subentry)),
            entry_row(subentry->callee),
            subentry->calls,
            subentry->recursion.recursive_calls,
            (int64_t)subentry->inline_time,
            (int64_t)subentry->recursion.total_time,
        };
        put_row(copy->subentries, index, row, SUBENTRY_WIDTH);
    }
}

static void
copy_nodes(Copy *copy, const Tree *tree)
{
    Cursor cursor = table_cursor(&tree->nodes);
    for (const Node *node = &tree->root; node != NULL; node = cursor_next(&cursor)) {
        int64_t row[NODE_WIDTH] = {
            node_row(node->record.parent),
            entry_row(node->record.key),
            node->calls,
            (int64_t)node->total_time,
            node->truncated_calls,
            (int64_t)node->truncated_time,
        };
        put_row(copy->nodes, node->index, row, NODE_WIDTH);
    }
}

static void
add_open_waits(Copy *copy, const Track *track, Ticks now)
{
    size_t index = 0;
    for (const Paused *wait; (wait = paused_next(&track->suspended, &index));) {
        const Entry *function = wait->what;
        if (function != NULL) {
            char *last_cell = PyBytes_AS_STRING(copy->entries) +
                              ((function->index + 1) * ENTRY_WIDTH - 1) * sizeof(Ticks);
            Ticks time;
            memcpy(&time, last_cell, sizeof time);
            time += now - wait->since;
            memcpy(last_cell, &time, sizeof time);
        }
    }
}

static size_t
depth_of(const Track *track, const ProfilerContext *top)
{
    size_t depth = 0;
    for (; top != &track->bottom; top = top->below) {
        depth++;
    }
    return depth;
}

static size_t
count_open_calls(const Track *track)
{
    size_t count = depth_of(track, track->top), index = 0;
    for (const Paused *stack; (stack = paused_next(&track->parked_stacks, &index));) {
        count += depth_of(track, stack->what);
    }
    return count;
}

/* Fills the rows before `end`, and returns the first of them. */
static size_t
copy_stack(Copy *copy, const Track *track, const ProfilerContext *top, Ticks now, size_t end)
{
    Ticks above = 0;
    for (const ProfilerContext *call = top; call != &track->bottom; call = call->below) {
        Ticks elapsed = now - call->start;
        int64_t row[OPEN_CALL_WIDTH] = {
            entry_row(subentry_caller(call->subentry)),       entry_row(call->subentry->callee),
            node_row(track->tree ? call->node : NULL),        (int64_t)elapsed,
            (int64_t)(elapsed - call->children_time - above), call->below == &track->bottom,
        };
        put_row(copy->open_calls, --end, row, OPEN_CALL_WIDTH);
        above = elapsed;
    }
    return end;
}

static void
copy_open_calls(Copy *copy, const Track *track, size_t count, Ticks now)
{
    size_t end = copy_stack(copy, track, track->top, now, count), index = 0;
    for (const Paused *stack; (stack = paused_next(&track->parked_stacks, &index));) {
        end = copy_stack(copy, track, stack->what, stack->since, end);
    }
}

static bool
copy_track(Copy *copy, const Profiler *profiler, Track *track)
{
    Ticks now = tracks_now(profiler, track);
    size_t open_count = count_open_calls(track);
    copy->thread_name = Py_XNewRef(track->thread_name);
    copy->thread_id = track->thread_id;
    copy->names = (PyObject **)PyMem_Calloc(track->entries.count, sizeof(PyObject *));
    copy->entries = copy->names ? new_rows(track->entries.count, ENTRY_WIDTH) : NULL;
    copy->subentries = copy->entries ? new_rows(track->subentries.count, SUBENTRY_WIDTH) : NULL;
    size_t node_count = track->tree ? track->tree->nodes.count + 1 : 0;
    copy->nodes = copy->subentries ? new_rows(node_count, NODE_WIDTH) : NULL;
    copy->open_calls = copy->nodes ? new_rows(open_count, OPEN_CALL_WIDTH) : NULL;
    if (copy->open_calls == NULL) {
        return false;
    }
    copy_functions(copy, track);
    add_open_waits(copy, track, awaits_now(profiler, track));
    copy_open_calls(copy, track, open_count, now);
    if (track->tree != NULL) {
        copy_nodes(copy, track->tree);
    }
    return true;
}

static void
copy_free(Copy *copy)
{
    for (size_t i = 0; i < copy->name_count; i++) {
        Py_DECREF(copy->names[i]);
    }
    PyMem_Free((void *)copy->names);
    Py_XDECREF(copy->thread_name);
    Py_XDECREF(copy->entries);
    Py_XDECREF(copy->subentries);
    Py_XDECREF(copy->nodes);
    Py_XDECREF(copy->open_calls);
}

static PyObject *
copy_to_tuple(const Copy *copy)
{
    PyObject *names = PyTuple_New((Py_ssize_t)copy->name_count);
    if (names == NULL) {
        return NULL;
    }
    for (size_t i = 0; i < copy->name_count; i++) {
        PyTuple_SET_ITEM(names, i, Py_NewRef(copy->names[i]));
    }
    return Py_BuildValue("OKdNOOOO", copy->thread_name ? copy->thread_name : Py_None,
                         (unsigned long long)copy->thread_id, copy->unit, names, copy->entries,
                         copy->subentries, copy->nodes, copy->open_calls);
}

static PyObject *
copy_tracks(const Profiler *profiler)
{
    world_stop();
    size_t count = 0;
    for (const Track *track = profiler->tracks; track != NULL; track = track->next) {
        count++;
    }
    double counter_unit = counter_rate_unit(&profiler->rate);
    Copy *copies = PyMem_Calloc(count, sizeof(Copy));
    bool copied = copies != NULL;
    Copy *copy = copies;
    for (Track *track = profiler->tracks; copied && track; track = track->next, copy++) {
        copy->unit = track->unit > 0 ? track->unit : counter_unit;
        copied = copy_track(copy, profiler, track);
    }
    world_start();

    PyObject *list = copied ? PyList_New(0) : PyErr_NoMemory();
    for (size_t i = 0; copies != NULL && i < count; i++) {
        PyObject *row = list ? copy_to_tuple(&copies[i]) : NULL;
        if (row == NULL || PyList_Append(list, row) < 0) {
            Py_CLEAR(list);
        }
        Py_XDECREF(row);
        copy_free(&copies[i]);
    }
    PyMem_Free(copies);
    return list;
}

PyObject *
snapshot_shape(Profiler *profiler, const char *function)
{
    PyThreadState *tstate = PyThreadState_Get();
    PyThreadState_EnterTracing(tstate); /* shaping the copy is not the program's work */
    PyObject *tracks = copy_tracks(profiler);
    PyObject *shaper = tracks ? PyImport_ImportModule("fastlsprof._snapshot") : NULL;
    const Options *options = &profiler->options;
    const char *clock = profiler->timer ? "timer" : options->cpu_clock ? "cpu" : "wall";
    PyObject *costs = options->compensate && profiler->costs ? profiler->costs : Py_None;
    PyObject *result =
        shaper ? PyObject_CallMethod(shaper, function, "OnsiiOi", tracks, options->max_nodes, clock,
                                     options->awaits, options->tree, costs, profiler->hid_builtins)
               : NULL;
    Py_XDECREF(shaper);
    Py_XDECREF(tracks);
    PyThreadState_LeaveTracing(tstate);
    return result;
}
