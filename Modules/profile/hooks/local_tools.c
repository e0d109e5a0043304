#include "profile/hooks/local_tools.h"

#if HAVE_MONITORING
/* Tool ids, from the least to the most used by others. Hypothesis takes 3, and a full profile 2. */
static const int IDS[] = {4, 5, 3, 2};

static int
set_local_events(const State *state, int tool, PyObject *code, int events)
{
    PyObject *function = local_state(state)->set_local_events;
    return status_of(PyObject_CallFunction(function, "iOi", tool, code, events));
}

static void
note_loss(const State *state)
{
    for (Profiler *profiler = state->main_state->running; profiler != NULL;
         profiler = profiler->newer) {
        if (profiler->hook == HOOK_LOCAL) {
            profiler->lost_calls = true;
        }
    }
}

void
monitor_code(State *state, PyObject *code, int events, PyObject *module)
{
    LocalState *own = local_state(state);
    world_stop();
    MonitoredCode *monitored = monitored_find(state, code);
    if (monitored == NULL && own->is_monitoring) {
        monitored = table_add(&own->monitored, NULL, code);
        monitored ? (void)Py_INCREF(code) : note_loss(state);
    }
    if (monitored != NULL) {
        monitored->wanted |= events;
        monitored->module = monitored->module ? monitored->module : Py_XNewRef(module);
    }
    int tool = own->event_tool;
    world_start();
    /* Without a GIL, another thread may meanwhile want more events, or stop the tools. */
    for (int sent = monitored ? monitored->events : 0;
         monitored != NULL && sent != monitored->wanted;) {
        sent = monitored->wanted;
        if (set_local_events(state, tool, code, sent) < 0) {
            PyErr_Clear();
            note_loss(state);
            return;
        }
        monitored = monitored_find(state, code);
        if (monitored != NULL) {
            monitored->events = sent;
        }
        else if (set_local_events(state, tool, code, 0) < 0) {
            PyErr_Clear(); /* the id is free again */
        }
    }
}

static int
register_callbacks(const State *state, int tool, bool install)
{
    const LocalState *own = local_state(state);
    int status = 0;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(own->callbacks) && status == 0; i++) {
        if ((i == 0) == (tool == own->discovery_tool)) { /* the first callback is its only one */
            status = monitoring_register(tool, PyTuple_GET_ITEM(own->callbacks, i), install);
        }
    }
    return status;
}

int
local_tools_start(State *state)
{
    LocalState *own = local_state(state);
    if (own->holds_ids && !own->is_monitoring && local_tools_stop(state) < 0) {
        return -1;
    }
    int ids[2], count = 0;
    for (size_t i = 0; i < Py_ARRAY_LENGTH(IDS) && count < 2 && !own->is_monitoring; i++) {
        IdStatus status = monitoring_id_status(state, IDS[i], own->tool_name);
        if (status == ID_ERROR) {
            return -1;
        }
        ids[count] = IDS[i];
        count += status != ID_TAKEN;
    }
    if (count < 2) {
        return own->is_monitoring;
    }
    /* The higher id is called first, so discovery can see whether the event tool had the event. */
    world_stop();
    own->discovery_tool = Py_MIN(ids[0], ids[1]);
    own->event_tool = Py_MAX(ids[0], ids[1]);
    own->is_monitoring = own->holds_ids = true;
    world_start();
    bool started =
        monitoring_call(state, "use_tool_id", "iO", own->discovery_tool, own->tool_name) == 0 &&
        monitoring_call(state, "use_tool_id", "iO", own->event_tool, own->tool_name) == 0 &&
        register_callbacks(state, own->discovery_tool, true) == 0 &&
        register_callbacks(state, own->event_tool, true) == 0 &&
        /* PY_UNWIND and PY_THROW cannot be local events. */
        monitoring_call(state, "set_events", "ii", own->event_tool,
                        EVENT_PY_UNWIND | EVENT_PY_THROW) == 0 &&
        monitoring_call(state, "set_events", "ii", own->discovery_tool,
                        EVENT_PY_START | EVENT_PY_RESUME) == 0;
    if (!started) {
        SavedError pending = error_save();
        local_tools_stop(state);
        error_restore(pending);
    }
    return started ? 1 : -1;
}

/* Keeps the first exception from a series of steps that must all be taken. */
static void
keep_first(SavedError *first, int status)
{
    if (status < 0 && first->type == NULL) {
        *first = error_save();
    }
    PyErr_Clear();
}

int
local_tools_stop(State *state)
{
    LocalState *own = local_state(state);
    world_stop();
    Table monitored = own->monitored;
    table_init(&own->monitored, sizeof(MonitoredCode), HEAP_PYTHON);
    own->is_monitoring = false;
    world_start();

    SavedError error = {0};
    int tools[2], count = 0;
    for (int i = 0; i < 2 && monitoring_is_usable(state); i++) {
        tools[count] = i ? own->event_tool : own->discovery_tool;
        IdStatus status = monitoring_id_status(state, tools[count], own->tool_name);
        keep_first(&error, status);
        if (status == ID_OURS || status == ID_ERROR) {
            keep_first(&error, monitoring_call(state, "set_events", "ii", tools[count++], 0));
        }
    }
    Cursor cursor = table_cursor(&monitored);
    for (const MonitoredCode *each; (each = cursor_next(&cursor));) {
        PyObject *code = (PyObject *)each->record.key;
        if (each->record.parent != NULL) {
            continue; /* see on_jump in local.c */
        }
        /* A place stays disabled for the id's next owner, unless the code is instrumented afresh
         * while the id has no events. restart_events() would do that to other tools' places too. */
        if (count > 0 && each->wanted == 0) {
            keep_first(&error, set_local_events(state, tools[count - 1], code, EVENT_PY_START));
        }
        if (count > 0) {
            keep_first(&error, set_local_events(state, tools[count - 1], code, 0));
        }
        Py_XDECREF(each->module);
        Py_DECREF(code);
    }
    table_free(&monitored);
    for (int i = 0; i < count; i++) {
        keep_first(&error, register_callbacks(state, tools[i], false));
        keep_first(&error, monitoring_call(state, "free_tool_id", "i", tools[i]));
    }
    own->holds_ids = error.type != NULL;
    error_restore(error);
    return error.type ? -1 : 0;
}
#endif
