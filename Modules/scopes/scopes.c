/* The functions behind the Scopes class: starting, reading and clearing the session. */
#include "scopes/scopes.h"
#include "scopes/session.h"

/* These copies are made while the session is frozen, when Python's allocator must not be used. */

typedef struct {
    uint64_t serial;
    char name[THREAD_NAME_SIZE];
    Columns tree;
} LogCopy;

typedef struct {
    Columns registry;
    char *texts;
    size_t texts_size, log_count;
    LogCopy *logs;
} Copy;

typedef enum {
    THEN_GO_ON,
    THEN_START_OVER,
    THEN_STOP
} Sequel;

static void
credit_time(Log *Py_UNUSED(log), OpenScope *scope, Node *parent, Ticks now)
{
    tree_credit(scope->node, parent, 0, now - scope->start);
}

static void
take_time_back(Log *Py_UNUSED(log), OpenScope *scope, Node *parent, Ticks now)
{
    tree_credit(scope->node, parent, 0, scope->start - now);
}

/* Counts an open scope as if it ended now. */
static void
credit_call(Log *Py_UNUSED(log), OpenScope *scope, Node *parent, Ticks now)
{
    tree_credit(scope->node, parent, !scope->resumed, now - scope->start);
}

static void
take_call_back(Log *Py_UNUSED(log), OpenScope *scope, Node *parent, Ticks now)
{
    tree_credit(scope->node, parent, -!scope->resumed, scope->start - now);
}

static bool
copy_logs(Copy *copy, const Frozen *session, Sequel sequel)
{
    size_t count = 0;
    for (const Log *log = session->logs; log != NULL; log = log->next) {
        count++;
    }
    copy->logs = calloc(count + 1, sizeof(LogCopy));
    copy->log_count = 0;
    bool copied = copy->logs != NULL;
    for (Log *log = session->logs; copied && copy->log_count < count; log = log->next) {
        LogCopy *next = &copy->logs[copy->log_count++];
        next->serial = log->serial;
        memcpy(next->name, log->thread_name, THREAD_NAME_SIZE);
        log_visit_open_scopes(log, sequel == THEN_GO_ON ? credit_call : credit_time, session->now);
        copied = tree_read(&log->tree, &next->tree, registry_index);
        log_visit_open_scopes(log, sequel == THEN_GO_ON ? take_call_back : take_time_back,
                              session->now);
    }
    return copied;
}

static bool
copy_registry(Copy *copy, const Table *registry)
{
    size_t size = 1;
    Cursor cursor = table_cursor(registry);
    for (const KnownScope *known; (known = cursor_next(&cursor));) {
        size += known->size;
    }
    copy->texts = malloc(size);
    if (!columns_init(&copy->registry, "subtract:q left_open:q out_of_order:q", registry->count) ||
        copy->texts == NULL) {
        return false;
    }
    cursor = table_cursor(registry);
    for (const KnownScope *known; (known = cursor_next(&cursor)); copy->texts_size += known->size) {
        memcpy(copy->texts + copy->texts_size, known->texts, known->size);
        columns_append(&copy->registry, (int64_t[]){known->subtract, known->faults[FAULT_LEFT_OPEN],
                                                    known->faults[FAULT_OUT_OF_ORDER]});
    }
    return true;
}

static PyObject *
read_session(Sequel sequel)
{
    Copy copy = {0};
    Frozen session = session_freeze();
    for (Log *log = session.logs; sequel == THEN_STOP && log != NULL; log = log->next) {
        log_close_all(log, session.now);
    }
    bool copied = copy_registry(&copy, registry_lock());
    registry_unlock();
    copied = copied && copy_logs(&copy, &session, sequel);
    if (sequel == THEN_STOP) {
        session_end();
    }
    else if (sequel == THEN_START_OVER && copied) {
        session_start_over(session.now);
    }
    session_thaw();

    PyObject *logs = copied ? PyList_New(0) : PyErr_NoMemory();
    for (size_t i = 0; i < copy.log_count; i++) {
        LogCopy *log = &copy.logs[i];
        list_append_new(&logs, Py_BuildValue("KyN", (unsigned long long)log->serial, log->name,
                                             columns_finish(&log->tree, session.unit)));
    }
    PyObject *result =
        Py_BuildValue("Ny#NN", columns_finish(&copy.registry, 0), copy.texts,
                      (Py_ssize_t)copy.texts_size, logs, PyBool_FromLong(session.starved));
    free(copy.texts);
    free(copy.logs);
    return result;
}

static PyObject *
scopes_read(PyObject *Py_UNUSED(module), PyObject *stop)
{
    return read_session(Py_IsTrue(stop) ? THEN_STOP : THEN_GO_ON);
}

static PyObject *
scopes_take(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    return read_session(THEN_START_OVER);
}

static SessionClock
builtin_clock(void)
{
    return clock_counter_is_reliable() ? SESSION_COUNTER : SESSION_MONOTONIC;
}

static PyObject *
scopes_start(PyObject *Py_UNUSED(module), PyObject *args)
{
    Py_ssize_t max_nodes;
    int manual;
    if (!PyArg_ParseTuple(args, "np:scopes_start", &max_nodes, &manual)) {
        return NULL;
    }
    if (!session_start(manual ? SESSION_MANUAL : builtin_clock(), (size_t)max_nodes)) {
        PyErr_SetString(
            PyExc_ValueError,
            "another Scopes recorder is already enabled, perhaps by fastlsprof --scopes");
        return NULL;
    }
    Log *log = session_log();
    if (log != NULL) {
        log->checked_thread = NULL; /* the thread may have been renamed */
    }
    Py_RETURN_NONE;
}

static PyObject *
scopes_clear(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    session_freeze();
    session_forget();
    session_thaw();
    Py_RETURN_NONE;
}

static PyObject *
scopes_set_time(PyObject *Py_UNUSED(module), PyObject *argument)
{
    long long time = PyLong_AsLongLong(argument);
    if (time == -1 && PyErr_Occurred()) {
        return NULL;
    }
    session_manual_time = (Ticks)time;
    Py_RETURN_NONE;
}

/* Times empty scopes on a log of its own, by the same steps as session.c takes. Returns the seconds
 * that fall inside one, and the rest of its cost. */
static PyObject *
scopes_measure_cost(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    enum {
        TRIALS = 1000
    };
    SessionClock clock = builtin_clock();
    NodeBudget budget = {.limit = 1};
    Log log;
    log_init(&log, &budget);
    ScopeInfo info = scope_info_make("", "", "", false);
    const Node *node = tree_add(&log.tree, &log.tree.root, info.key);
    Ticks start_nanoseconds = clock_monotonic(), start = session_time(clock);
    for (int trial = 0; node != NULL && trial < TRIALS; trial++) {
        lock_take(&log.lock);
        log_enter(&log, info.key, &info, session_time(clock));
        lock_give(&log.lock);
        lock_take(&log.lock);
        log_leave(&log, info.key, session_time(clock));
        lock_give(&log.lock);
    }
    Ticks ticks = session_time(clock) - start;
    double seconds = ticks_to_seconds(clock_monotonic() - start_nanoseconds, NANOSECOND) / TRIALS;
    double inside = node && ticks ? seconds * (double)node->total_time / (double)ticks : 0;
    log_reset(&log);
    return node ? Py_BuildValue("dd", inside, seconds - inside) : PyErr_NoMemory();
}

PyMethodDef scopes_functions[] = {
    {"scopes_start", scopes_start, METH_VARARGS, NULL},
    {"scopes_read", scopes_read, METH_O, NULL},
    {"scopes_take", scopes_take, METH_NOARGS, NULL},
    {"scopes_clear", scopes_clear, METH_NOARGS, NULL},
    {"scopes_set_time", scopes_set_time, METH_O, NULL},
    {"scopes_measure_cost", scopes_measure_cost, METH_NOARGS, NULL},
    {0},
};
