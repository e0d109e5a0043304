#include "sampler/linux/remote.h"

#include "os/linux/thread.h"
#include "sampler/shared.h"

enum {
    ROUNDS_BETWEEN_MOVES = 32
};

static uint64_t
remote_cpu_samples_due(const Watch *watch, Watched *watched)
{
    int pid = watch->plan.target.pid;
    Ticks before = watched->cpu_time;
    unsigned long id = watched->ids.native_id;
    Ticks now = os_foreign_thread_cpu_time(pid, id);
    if (now == 0 && watched->ids.id == 1) { /* a fork from C leaves the main thread its old id */
        id = (unsigned long)pid;
        now = os_foreign_thread_cpu_time(pid, id);
    }
    watched->cpu_time = now;
    watched->cpu_owed += before != 0 && now > before ? now - before : 0;
    uint64_t due = watched->cpu_owed / watch->plan.interval;
    if (due == 0 || !os_foreign_thread_is_runnable(pid, id)) {
        return 0;
    }
    watched->cpu_owed %= watch->plan.interval;
    return due;
}

/* As for a thread of this process. */
static bool
lateness_may_mislead(const Watch *watch, const Watched *watched, uint64_t intervals)
{
    return intervals > MOST_FOR_ONE_STACK ||
           (!watch->plan.cpu_clock &&
            !os_foreign_thread_is_runnable(watch->reader.pid, watched->ids.native_id));
}

/* Linux has no exact CPU clock for the threads of another process, so none is known to be idle. */
static void
sample_remote(Watch *watch, Watched *watched, uint64_t intervals, bool on_time)
{
    Store *store = watch->store;
    if (++watched->rounds % ROUNDS_BETWEEN_MOVES == 2 && !watch->plan.filtered) { /* not a dump */
        os_make_way_for(watch->plan.target.pid, watched->ids.native_id);
    }
    uint64_t samples = watch->plan.cpu_clock ? remote_cpu_samples_due(watch, watched) : intervals;
    bool look = samples > 0 || !watched->has_run; /* until then, its native id may be another's */
    if (!look || !watch_take_stack(watch, watched, samples) || samples == 0) {
        return;
    }
    Index node = watch_fold_stack(watch, watched, &watch->walk, (CFrames){0});
    *(node == NO_INDEX ? &store->losses.no_room : &store->nodes[node].samples) +=
        samples + watched->put_off;
    if (node != watched->last_stack && !on_time &&
        lateness_may_mislead(watch, watched, intervals)) {
        store->losses.late += samples;
    }
    watched->put_off = 0;
    watched->last_stack = node;
}

/* Points a plan at a _Target of _core.pyi. Returns false with an exception. */
static bool
aim(PyObject *target, Plan *plan)
{
    unsigned long long interpreter, code_type, text_type;
    int pid;
    if (!PyArg_Parse(target, "(iKKK)", &pid, &interpreter, &code_type, &text_type)) {
        return false;
    }
    plan->target = (Target){pid, code_type, text_type};
    plan->sample_target = sample_remote;
    plan->interpreter = (PyInterpreterState *)interpreter; // NOLINT(performance-no-int-to-ptr)
    return true;
}

static PyObject *
remote_aim(PyObject *module, PyObject *args)
{
    Plan *plan;
    PyObject *target;
    if (!PyArg_ParseTuple(args, "O&O", plan_from, &plan, &target) || !aim(target, plan)) {
        return NULL;
    }
    Py_RETURN_NONE;
}

static PyObject *
remote_offsets(PyObject *module, PyObject *args)
{
    const char *runtime;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "y#", &runtime, &size)) {
        return NULL;
    }
    return layout_offsets(runtime, (size_t)size);
}

static PyObject *
remote_layout_agrees(PyObject *module, PyObject *args)
{
    const char *runtime;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "y#", &runtime, &size) || layout_check() < 0) {
        return NULL;
    }
    return PyBool_FromLong(layout_agrees(runtime, (size_t)size));
}

static PyObject *
remote_text(PyObject *module, PyObject *args)
{
    int file;
    unsigned long long text_type, address;
    if (!PyArg_ParseTuple(args, "iKK", &file, &text_type, &address)) {
        return NULL;
    }
    return codes_text_at(&(MemoryReader){.text_type = text_type, .file = file}, address);
}

static PyObject *
remote_stacks(PyObject *module, PyObject *args)
{
    PyObject *target;
    unsigned int capacity;
    Variable no_labels = {0};
    Plan plan = {.interval = 1, .variable = &no_labels, .filtered = os_filter_may_kill()};
    Store store = {0};
    if (!PyArg_ParseTuple(args, "OI", &target, &capacity) || !aim(target, &plan)) {
        return NULL;
    }
    Watch *watch = store_init(&store, capacity) ? watch_new(&plan, &store) : NULL;
    PyObject *stacks = NULL;
    if (watch == NULL) {
        PyErr_SetFromErrno(PyExc_OSError);
    }
    else {
        watch_round(watch, 1, true);
        watch_free(watch);
        stacks = store_copy_finish(store_copy(&store));
    }
    store_free(&store);
    return stacks;
}

PyMethodDef remote_functions[] = {
    {"remote_aim", remote_aim, METH_VARARGS, NULL},
    {"remote_offsets", remote_offsets, METH_VARARGS, NULL},
    {"remote_layout_agrees", remote_layout_agrees, METH_VARARGS, NULL},
    {"remote_text", remote_text, METH_VARARGS, NULL},
    {"remote_stacks", remote_stacks, METH_VARARGS, NULL},
    {0},
};
