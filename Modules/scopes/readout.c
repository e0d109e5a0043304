/* Reading the session out. _core.pyi has the form of the result. */
#include "scopes/scopes.h"
#include "scopes/session.h"

/* These copies are made while the session is frozen, when Python may not even allocate. */

typedef struct {
    uint64_t serial;
    char name[THREAD_NAME_SIZE];
    Columns tree;
} LogCopy;

typedef struct {
    Columns regions;
    char *texts;
    size_t texts_size, log_count;
    LogCopy *logs;
} Copy;

static void
credit_stack(Log *log, const ScopeStack *stack, Ticks now, int sign)
{
    for (size_t i = 0; i < stack->depth; i++) {
        const OpenScope *scope = &stack->scopes[i];
        tree_credit(scope->node, log_node_below(log, stack, i), scope->resumed ? 0 : sign,
                    (now - scope->start) * (Ticks)sign);
    }
}

/* With a sign of 1, open scopes count as if they ended now. A sign of -1 takes that back. */
static void
credit_open_scopes(Log *log, Ticks now, int sign)
{
    credit_stack(log, &log->stack, now, sign);
    size_t index = 0;
    for (const Paused *waiting; (waiting = paused_next(&log->other_stacks, &index));) {
        credit_stack(log, waiting->what, now, sign);
    }
}

static bool
copy_logs(Copy *copy, const Frozen *session)
{
    size_t count = 0;
    for (const Log *log = session->logs; log != NULL; log = log->next) {
        count++;
    }
    copy->logs = calloc(count + 1, sizeof(LogCopy));
    bool copied = copy->logs != NULL;
    for (Log *log = session->logs; copied && copy->log_count < count; log = log->next) {
        LogCopy *next = &copy->logs[copy->log_count++];
        next->serial = log->serial;
        memcpy(next->name, log->thread_name, THREAD_NAME_SIZE);
        credit_open_scopes(log, session->now, +1);
        copied = tree_read(&log->tree, &next->tree, regions_index);
        credit_open_scopes(log, session->now, -1);
    }
    return copied;
}

static bool
copy_regions(Copy *copy, const Table *regions)
{
    size_t size = 1;
    Cursor cursor = table_cursor(regions);
    for (const Region *region; (region = cursor_next(&cursor));) {
        size += region->size;
    }
    copy->texts = malloc(size);
    if (!columns_init(&copy->regions, "qqq", regions->count) || copy->texts == NULL) {
        return false;
    }
    cursor = table_cursor(regions);
    for (const Region *region; (region = cursor_next(&cursor)); copy->texts_size += region->size) {
        memcpy(copy->texts + copy->texts_size, region->texts, region->size);
        columns_append(&copy->regions,
                       (int64_t[]){region->subtract, region->faults[FAULT_LEFT_OPEN],
                                   region->faults[FAULT_OUT_OF_ORDER]});
    }
    return true;
}

PyObject *
scopes_read(PyObject *Py_UNUSED(module), PyObject *stop)
{
    Copy copy = {0};
    Frozen session = session_freeze();
    if (Py_IsTrue(stop)) {
        session_close_open_scopes(session.now);
    }
    bool copied = copy_regions(&copy, regions_lock());
    regions_unlock();
    copied = copied && copy_logs(&copy, &session);
    if (Py_IsTrue(stop)) {
        session_end();
    }
    session_thaw();

    PyObject *logs = copied ? PyList_New(0) : PyErr_NoMemory();
    for (size_t i = 0; i < copy.log_count; i++) {
        LogCopy *log = &copy.logs[i];
        list_append_new(&logs, Py_BuildValue("KyN", (unsigned long long)log->serial, log->name,
                                             columns_finish(&log->tree, session.unit)));
    }
    PyObject *result =
        Py_BuildValue("Ny#NN", columns_finish(&copy.regions, 0), copy.texts,
                      (Py_ssize_t)copy.texts_size, logs, PyBool_FromLong(session.starved));
    free(copy.texts);
    free(copy.logs);
    return result;
}
