/* Adds C frames to a sampler's stacks, with capture.h and unwind.h. */
#include "sampler/sampler.h"
#include "os/lifetime.h"
#include "os/linux/thread.h"
#include "sampler/linux/unwind.h"

#include <dlfcn.h>

typedef struct NativeState {
    Unwinder *unwinder;
    bool may_signal;
    CStack waiting_stack;
} NativeState;

static void
drop_probe(SampledThread *sampled)
{
    probe_free(sampled->probe);
    sampled->probe = NULL;
}

static void
drop_probes(Rounds *rounds)
{
    for (size_t i = 0; i < rounds->thread_count; i++) {
        drop_probe(&rounds->threads[i]);
    }
}

static bool
open_native(Rounds *rounds)
{
    NativeState *native = calloc(1, sizeof(NativeState));
    if (native == NULL) {
        return false;
    }
    native->unwinder =
        unwinder_new(&rounds->plan.libdw, &rounds->reader, rounds->plan.hide_interpreter);
    if (native->unwinder == NULL) {
        free(native);
        return false;
    }
    native->may_signal = rounds->reader.file < 0; /* a handler cannot use the ticker's files */
    rounds->native_state = native;
    rounds->walk.wants_anchors = true;
    capture_install();
    return true;
}

static void
close_native(Rounds *rounds)
{
    drop_probes(rounds);
    capture_uninstall();
    unwinder_free(rounds->native_state->unwinder);
    free(rounds->native_state);
}

static void
prepare_for_c_frames(Rounds *rounds)
{
    NativeState *native = rounds->native_state;
    unsigned *obstacles = &rounds->store->losses.obstacles;
    if (native->may_signal && !capture_is_installed()) {
        native->may_signal = false;
        drop_probes(rounds);
    }
    if (!native->may_signal) {
        *obstacles |= rounds->reader.file < 0 ? OBSTACLE_SIGNAL_TAKEN : OBSTACLE_FILTER;
    }
    if (!unwinder_prepare(native->unwinder) && !os_has_proc()) {
        *obstacles |= OBSTACLE_NO_PROC;
    }
}

/* The C frames under the stack just taken, if the thread has been waiting since before that. */
static CFrames
c_frames_if_waiting(Rounds *rounds, const SampledThread *sampled)
{
    CStack *stack = &rounds->native_state->waiting_stack;
    if (rounds->plan.cpu_clock) {
        return (CFrames){0};
    }
    Answer waiting = os_thread_is_waiting(sampled->ids.native_id, &stack->registers[REGISTER_SP],
                                          &stack->registers[REGISTER_PC]);
    if (waiting == ANSWER_DENIED) {
        rounds->store->losses.obstacles |= OBSTACLE_NOT_DUMPABLE;
    }
    if (waiting != ANSWER_YES) {
        return (CFrames){0};
    }
    capture_stack(stack, &rounds->reader, &rounds->walk);
    if (os_thread_cpu_time(sampled->ids.native_id) != sampled->cpu_time) {
        return (CFrames){0};
    }
    return unwind(rounds->native_state->unwinder, stack, walk_outermost_anchor(&rounds->walk));
}

static void
collect_capture(Rounds *rounds, const SampledThread *sampled)
{
    const Capture *capture = probe_collect(sampled->probe);
    if (capture == NULL || !rounds_locate(rounds, &capture->walk)) {
        return;
    }
    const Walk *walk = &capture->walk;
    CFrames c =
        unwind(rounds->native_state->unwinder, &capture->stack, walk_outermost_anchor(walk));
    Index node = c.depth > 0 ? rounds_fold_stack(rounds, sampled, walk, c) : NO_INDEX;
    if (node != NO_INDEX && rounds->store->nodes[node].captures < UINT32_MAX) {
        rounds->store->nodes[node].captures++;
    }
}

static CFrames
find_c_frames(Rounds *rounds, SampledThread *sampled)
{
    CFrames c = c_frames_if_waiting(rounds, sampled);
    bool may_signal = rounds->native_state->may_signal;
    if (may_signal && c.depth == 0 && sampled->probe == NULL) {
        sampled->probe =
            probe_new(&rounds->reader, rounds->plan.collector, sampled->state, sampled->ids);
    }
    if (may_signal && sampled->probe != NULL) {
        probe_request(sampled->probe);
    }
    return c;
}

static const NativeOperations OPERATIONS = {
    .open = open_native,
    .close = close_native,
    .prepare = prepare_for_c_frames,
    .collect = collect_capture,
    .find = find_c_frames,
    .drop_probe = drop_probe,
};

#define FIND(name) ((libdw->name = dlsym(library, "dwfl_" #name)) != NULL)

/* Returns NULL, or what went wrong. The library stays loaded. */
static const char *
libdw_load(Libdw *libdw)
{
    void *library = dlopen("libdw.so.1", RTLD_NOW | RTLD_LOCAL);
    bool complete = library != NULL && FIND(begin) && FIND(end) && FIND(report_module) &&
                    FIND(linux_proc_find_elf) && FIND(report_end) && FIND(getmodules) &&
                    FIND(addrmodule) && FIND(module_info) && FIND(module_getelf) &&
                    FIND(attach_state) && FIND(thread_state_registers) && FIND(getthread_frames) &&
                    FIND(frame_pc) && FIND(frame_reg) &&
                    dlinfo(library, RTLD_DI_LINKMAP, &libdw->link) == 0;
    if (complete) {
        return NULL;
    }
    const char *error = dlerror();
    return error != NULL ? error : "libdw.so.1 cannot be loaded";
}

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
    PyThreadState *thread = PyEval_SaveThread(); /* the holder of dlopen's lock may need the GIL */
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
