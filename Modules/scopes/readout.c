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

/* As if it ended now. */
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
        if (sequel == THEN_GO_ON) {
            log_visit_open_scopes(log, take_call_back, session->now);
        }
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
    if (sequel == THEN_STOP) {
        session_close_open_scopes(session.now);
    }
    bool copied = copy_registry(&copy, registry_lock());
    registry_unlock();
    copied = copied && copy_logs(&copy, &session, sequel);
    if (sequel == THEN_STOP) {
        session_end();
    }
    else if (sequel == THEN_START_OVER) {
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

PyObject *
scopes_read(PyObject *Py_UNUSED(module), PyObject *stop)
{
    return read_session(Py_IsTrue(stop) ? THEN_STOP : THEN_GO_ON);
}

PyObject *
scopes_take(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    return read_session(THEN_START_OVER);
}
