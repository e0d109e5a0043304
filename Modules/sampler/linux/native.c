#include "sampler/linux/native.h"

#include "os/lifetime.h"
#include "os/linux/thread.h"
#include "sampler/linux/unwind.h"
#include "sampler/shared.h"

typedef struct CFrameSource {
    Unwinder *unwinder;
    bool may_signal;
    CStack waiting_stack;
} CFrameSource;

static void
drop_probe(Watched *watched)
{
    probe_free(watched->probe);
    watched->probe = NULL;
}

static void
drop_probes(Watch *watch)
{
    for (size_t i = 0; i < watch->thread_count; i++) {
        drop_probe(&watch->threads[i]);
    }
}

static bool
open_source(Watch *watch)
{
    CFrameSource *source = calloc(1, sizeof(CFrameSource));
    if (source == NULL) {
        return false;
    }
    source->unwinder =
        unwinder_new(&watch->plan.libdw, &watch->reader, watch->plan.hide_interpreter);
    if (source->unwinder == NULL) {
        free(source);
        return false;
    }
    source->may_signal = watch->reader.file < 0; /* the handler cannot use this thread's files */
    watch->c_frames = source;
    watch->walk.wants_anchors = true;
    capture_install();
    return true;
}

static void
close_source(Watch *watch)
{
    drop_probes(watch);
    capture_uninstall();
    unwinder_free(watch->c_frames->unwinder);
    free(watch->c_frames);
}

static void
prepare_for_c_frames(Watch *watch)
{
    CFrameSource *source = watch->c_frames;
    unsigned *obstacles = &watch->store->losses.obstacles;
    if (source->may_signal && !capture_is_installed()) {
        source->may_signal = false;
        drop_probes(watch);
    }
    if (!source->may_signal) {
        *obstacles |= watch->reader.file < 0 ? OBSTACLE_SIGNAL_TAKEN : OBSTACLE_FILTER;
    }
    if (!unwinder_prepare(source->unwinder) && !os_has_proc()) {
        *obstacles |= OBSTACLE_NO_PROC;
    }
}

/* The C frames under the stack just taken, if the thread has been waiting since before that. */
static CFrames
c_frames_if_waiting(Watch *watch, const Watched *watched)
{
    CStack *stack = &watch->c_frames->waiting_stack;
    if (watch->plan.cpu_clock) {
        return (CFrames){0};
    }
    Answer waiting = os_thread_is_waiting(watched->ids.native_id, &stack->registers[REGISTER_SP],
                                          &stack->registers[REGISTER_PC]);
    if (waiting == ANSWER_DENIED) {
        watch->store->losses.obstacles |= OBSTACLE_NOT_DUMPABLE;
    }
    if (waiting != ANSWER_YES) {
        return (CFrames){0};
    }
    capture_stack(stack, &watch->reader, &watch->walk);
    if (os_thread_cpu_time(watched->ids.native_id) != watched->cpu_time) {
        return (CFrames){0};
    }
    return unwind(watch->c_frames->unwinder, stack, walk_outermost_anchor(&watch->walk));
}

static void
collect_capture(Watch *watch, const Watched *watched)
{
    const Capture *capture = probe_collect(watched->probe);
    if (capture == NULL) {
        return;
    }
    const Walk *walk = &capture->walk;
    if (!codes_locate(&watch->codes, watch->store, &watch->reader, walk->frames, walk->depth,
                      watch->places)) {
        return;
    }
    CFrames c = unwind(watch->c_frames->unwinder, &capture->stack, walk_outermost_anchor(walk));
    Index node = c.depth > 0 ? watch_fold_stack(watch, watched, walk, c) : NO_INDEX;
    if (node != NO_INDEX && watch->store->nodes[node].captures < UINT32_MAX) {
        watch->store->nodes[node].captures++;
    }
}

static void
request_capture(Watch *watch, Watched *watched)
{
    if (watched->probe == NULL) {
        watched->probe =
            probe_new(&watch->reader, watch->plan.collector, watched->state, watched->ids);
    }
    if (watched->probe != NULL) {
        probe_request(watched->probe);
    }
}

static CFrames
find_c_frames(Watch *watch, Watched *watched)
{
    CFrames c = c_frames_if_waiting(watch, watched);
    if (watch->c_frames->may_signal && (c.depth == 0 || watched->probe != NULL)) {
        request_capture(watch, watched);
    }
    return c;
}

static const NativeOperations OPERATIONS = {
    .open = open_source,
    .close = close_source,
    .prepare = prepare_for_c_frames,
    .collect = collect_capture,
    .find = find_c_frames,
    .drop_probe = drop_probe,
};

static PyObject *
native_add(PyObject *module, PyObject *args)
{
    static Lifetime lifetime;
    Plan *plan;
    int hide_interpreter;
    if (!PyArg_ParseTuple(args, "O&p", plan_from, &plan, &hide_interpreter)) {
        return NULL;
    }
    lifetime_init(&lifetime, (LifetimeCallbacks){.in_child = capture_forget_users});
    if (!lifetime.ready) {
        return PyErr_NoMemory();
    }
    PyThreadState *thread = PyEval_SaveThread(); /* whoever has the loader's lock may need it */
    const char *problem = libdw_load(&plan->libdw);
    PyEval_RestoreThread(thread);
    if (problem != NULL) {
        return PyErr_Format(PyExc_OSError, "%s", problem);
    }
    plan->native = &OPERATIONS;
    plan->hide_interpreter = hide_interpreter;
    Py_RETURN_NONE;
}

static PyObject *
native_signal_is_free(PyObject *module, PyObject *Py_UNUSED(args))
{
    return PyBool_FromLong(capture_signal_is_free());
}

PyMethodDef native_functions[] = {
    {"native_add", native_add, METH_VARARGS, NULL},
    {"native_signal_is_free", native_signal_is_free, METH_NOARGS, NULL},
    {0},
};
