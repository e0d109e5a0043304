/* The structures that the parts of the extension share: one State for each interpreter, one Thread
 * for each thread seen, and the Profiler object.
 *
 * A thread writes its own attached track freely. Everything else here is written only with the
 * world stopped (compat.h), and so may be read at any time. */
#pragma once

#include "os/c_stack.h"
#include "profile/engine/track.h"

#include <stdatomic.h>

typedef struct State State;

typedef enum {
    HOOK_SETPROFILE,
    HOOK_MONITORING,
    HOOK_FRAMES,
    HOOK_COUNT,
    HOOK_BEST = HOOK_COUNT
} Hook;
typedef enum {
    SOURCE_COUNTER,
    SOURCE_MONOTONIC,
    SOURCE_CPU,
    SOURCE_TIMER
} TimeSource;

typedef struct {
    bool subcalls, builtins, all_threads, tree, cpu_clock, awaits, compensate;
    Py_ssize_t max_nodes;
    Hook hook;
} Options;

/* Compensation is worked out on the tree. */
static inline bool
options_need_tree(const Options *options)
{
    return options->tree || options->compensate;
}

typedef struct Profiler {
    PyObject_HEAD
    PyObject *module; /* owned; keeps `state` alive */
    State *state;
    Options options; /* as asked for; `hook` and `all_threads` apply from the next start */

    TimeSource source;
    PyObject *timer; /* owned; set for SOURCE_TIMER */
    double timeunit;
    CounterRate rate;
    PyObject *costs; /* owned; what fastlsprof._calibration found, once enabled with `compensate` */

    bool hid_builtins; /* at any time since it was cleared */

    bool running;
    Options active; /* while running; `builtins` says whether they were wanted at any time */
    struct Profiler *newer; /* in State.running */

    Track *tracks; /* oldest first */
    NodeBudget node_budget;
    atomic_bool lost_calls; /* for lack of memory, and not reported yet */
    atomic_bool displaced;  /* from the frame hook by another tool, and not reported yet */
} Profiler;

typedef struct Thread {
    State *state;
    uint64_t id; /* of its PyThreadState; never reused in an interpreter */
    struct Thread *previous, *next;
    bool exited;

    Profiler *enabled;   /* the running profiler that was enabled on this thread, if any */
    Profiler *recording; /* the owner of `track` */
    Track *track;
    uint64_t attachment; /* differs each time that any thread gets a track */

    StackAllowance stack;      /* once it has used the frame hook */
    const void *entered_early; /* see frames_repeat_call; only ever compared */

    /* Used by the thread itself only. */
    int pins; /* uses in progress */
    Profiler *in_timer_of;
    bool unhooking_refused;
    const void *greenlet_tracer; /* see greenlets.c; only ever compared */
    int greenlet_looks_left;
    bool uses_greenlets;
} Thread;

/* The way from an event to its track, as long as nothing changes. See threads.h. */
typedef struct {
    uintptr_t validity;             /* its own thread may zero it without the GIL; see c_calls.c */
    Track *track[HOOK_COUNT];       /* under the hook that feeds it, if the fast path suits it */
    Track *plain_track[HOOK_COUNT]; /* the same if it is plain (track.h), or else no_track */
    Thread *thread;
} TrackCache;

enum {
    MONITORING_CALLBACKS = 5
};

struct State {
#ifdef Py_GIL_DISABLED
    uintptr_t epoch;
#else
    TrackCache *track_cache, own_track_cache; /* see track_cache_init */
#endif
    PyObject *module;  /* borrowed: this is its state */
    Profiler *running; /* owned, oldest first */
    Thread *threads;
    PyObject *thread_key; /* under which a thread's dict holds its record */
    TimeSource default_source;
    ClockPair counter_measured;

    _Atomic(Thread *) changing_hooks; /* a lock on the fields below; see control.c */
    PyObject *tool_name;
    PyObject *callbacks[MONITORING_CALLBACKS];
    PyObject *monitoring, *setprofile; /* of sys, where a look-up can fail for lack of memory */
    PyObject *missing;                 /* sys.monitoring.MISSING */
    bool took_tool_id, callbacks_registered;
    PyObject
        *thread_hook; /* the profiler given to threading.setprofile, and what was there before */
    PyObject *displaced_thread_hook;

    PyObject *sys_modules, *thread_name_path; /* see thread_name.c */
    PyObject *greenlet, *greenlet_name;       /* its extension module, once imported */
    PyObject *entry_type, *subentry_type;

    /* Every profile has a row for disable(), and naming it is much of the cost of a short one. */
    const PyMethodDef *disable_key;
    PyObject *disable_label;
};

extern PyModuleDef core_module;
