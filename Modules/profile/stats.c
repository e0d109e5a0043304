#include "profile/stats.h"

#include "profile/engine/c_names.h"
#include "profile/engine/tracks.h"

#define SUBENTRY_FIELDS "code callcount reccallcount totaltime inlinetime"

static PyObject *
make_type(const char *name, const char *fields)
{
    PyObject *collections = PyImport_ImportModule("collections");
    if (collections == NULL) {
        return NULL;
    }
    PyObject *type = PyObject_CallMethod(collections, "namedtuple", "ss", name, fields);
    PyObject *home = type ? PyUnicode_FromString("fastlsprof") : NULL;
    if (home == NULL || PyObject_SetAttrString(type, "__module__", home) < 0) {
        Py_CLEAR(type);
    }
    else if (!PyType_Check(type) || !PyType_IsSubtype((PyTypeObject *)type, &PyTuple_Type)) {
        PyErr_SetString(PyExc_TypeError, "collections.namedtuple did not return a tuple type");
        Py_CLEAR(type);
    }
    Py_XDECREF(home);
    Py_DECREF(collections);
    return type;
}

int
stats_ensure_types(State *state)
{
    if (state->entry_type != NULL) {
        return 0;
    }
    PyThreadState *tstate = PyThreadState_Get();
    PyThreadState_EnterTracing(tstate); /* this is not the program's work */
    PyObject *entry = make_type("profiler_entry", SUBENTRY_FIELDS " calls");
    PyObject *subentry = entry ? make_type("profiler_subentry", SUBENTRY_FIELDS) : NULL;
    PyThreadState_LeaveTracing(tstate);
    int status = subentry ? 0 : -1;
    world_stop();
    if (status == 0 && state->entry_type == NULL) { /* another thread may have been quicker */
        state->entry_type = Py_NewRef(entry);
        state->subentry_type = Py_NewRef(subentry);
    }
    world_start();
    Py_XDECREF(entry);
    Py_XDECREF(subentry);
    return status;
}

/* What an entry's row needs from the subentries. */
typedef struct {
    int64_t calls;
    Ticks inline_time;
    PyObject *callees; /* owned; NULL for a leaf */
} Row;

/* Appends a named tuple to `list`. `callees` is NULL for a subentry, which has no such field. */
static int
append_figures(PyObject *list, PyObject *type, PyObject *name, const Row *row,
               const Recursion *recursion, double unit)
{
    PyObject *args = Py_BuildValue(row->callees ? "((OLLddO))" : "((OLLdd))", name,
                                   (long long)row->calls, (long long)recursion->recursive_calls,
                                   ticks_to_seconds(recursion->total_time, unit),
                                   ticks_to_seconds(row->inline_time, unit), row->callees);
    PyObject *item = args ? PyTuple_Type.tp_new((PyTypeObject *)type, args, NULL) : NULL;
    int status = item ? PyList_Append(list, item) : -1;
    Py_XDECREF(item);
    Py_XDECREF(args);
    return status;
}

static int
gather_rows(const State *state, const Track *track, Row *rows)
{
    Cursor cursor = table_cursor(&track->subentries);
    for (const Subentry *subentry; (subentry = cursor_next(&cursor));) {
        Row *callee = &rows[subentry->callee->index];
        callee->calls += subentry->calls;
        callee->inline_time += subentry->inline_time;
        const Entry *caller = subentry_caller(subentry);
        if (caller == NULL) {
            continue;
        }
        PyObject **callees = &rows[caller->index].callees;
        Row edge = {.calls = subentry->calls, .inline_time = subentry->inline_time};
        *callees = *callees ? *callees : PyList_New(0);
        if (*callees == NULL ||
            append_figures(*callees, state->subentry_type, subentry->callee->name, &edge,
                           &subentry->recursion, track->unit) < 0) {
            return -1;
        }
    }
    return 0;
}

static PyObject *
list_entries(const State *state, const Track *track, const Row *rows)
{
    PyObject *list = PyList_New(0);
    if (list == NULL) {
        return NULL;
    }
    Cursor cursor = table_cursor(&track->entries);
    for (const Entry *entry; (entry = cursor_next(&cursor));) {
        Row row = rows[entry->index];
        row.callees = row.callees ? row.callees : Py_None;
        if (row.calls > 0 && append_figures(list, state->entry_type, entry->name, &row,
                                            &entry->recursion, track->unit) < 0) {
            Py_DECREF(list);
            return NULL;
        }
    }
    return list;
}

PyObject *
stats_entries(Profiler *profiler)
{
    if (stats_ensure_types(profiler->state) < 0) {
        return NULL;
    }
    /* Work on a copy: making objects can run code that goes on recording, or clears. */
    Track *sum = track_new(0, NULL);
    world_stop();
    bool copied = sum != NULL && tracks_sum(profiler, sum);
    world_start();
    Row *rows = copied ? PyMem_Calloc(sum->entries.count, sizeof(Row)) : NULL;
    if (rows == NULL) {
        track_free(sum);
        return PyErr_NoMemory();
    }
    PyObject *list = NULL;
    if (c_names_resolve(sum) == 0 && gather_rows(profiler->state, sum, rows) == 0) {
        list = list_entries(profiler->state, sum, rows);
    }
    for (size_t i = 0; i < sum->entries.count; i++) {
        Py_XDECREF(rows[i].callees);
    }
    PyMem_Free(rows);
    track_free(sum);
    return list;
}
