/* The functions behind the Scopes class. */
#include "scopes/scopes.h"
#include "scopes/session.h"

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
