/* The ways to hear of calls and switches. Each only translates what it hears for the engine. */
#pragma once

#include "profile/context/contexts.h"

typedef struct {
    PyObject *module, *missing; /* sys.monitoring, as a look-up can fail, and its MISSING */
    PyObject *tool_name, *callbacks, *callback_type, *register_name;
    bool took_tool_id, callbacks_registered;
} MonitoringState;

typedef struct {
    PyObject *tool_name, *callbacks, *disable, *set_local_events;
    bool is_monitoring;
    bool holds_ids; /* outlasts the watching, if a fork or an error cuts its end short */
    int discovery_tool, event_tool; /* this and the next: see watched.h */
    Table monitored;
} LocalState;

typedef struct {
    PyObject *callbacks, *callback, *label; /* the first is gc.callbacks */
} CollectorState;

typedef struct {
    Py_tracefunc function; /* the one for this state's clock */
    PyObject *sys_setprofile;
    PyObject *for_new_threads, *displaced; /* given to threading.setprofile, and there before */
} SetprofileState;

typedef struct {
    PyObject *sys_modules, *name, *module; /* of greenlet's extension, once it is imported */
} GreenletsState;

/* The frame hook, the C calls and the marks serve a whole process, so their state is static. */
typedef struct {
    State engine, context_state;
    _Atomic(Thread *) changing_hooks; /* a lock; see control.c */
    MonitoringState monitoring;
    LocalState local;
    CollectorState collector;
    SetprofileState setprofile;
    GreenletsState greenlets;
} ModuleState;

#define module_state(state) ((ModuleState *)(state)->main_state)

/* Any operation may be NULL. Those that return int give -1 with an exception set. */
typedef struct {
    size_t objects[7]; /* the offsets in ModuleState of what to traverse and clear, up to a 0 */
    int (*init)(State *);

    /* With the world stopped, as any profiler starts, stops or gets new options. */
    void (*follow)(State *);

    /* The rest may run audit hooks, and so any code. The caller holds `changing_hooks`. */

    /* Returns 1, and sets options->hook, if this hook will serve; 0 passes to the next. */
    int (*install)(Profiler *, Thread *, Options *options);
    void (*on_enabled)(Profiler *, Thread *, bool was_running);
    int (*add_builtins)(Profiler *);
    int (*trim)(Thread *); /* gives up what no running profiler needs */
} HookOperations;

extern const HookOperations collector_hook, frames_hook, local_hook, monitoring_hook,
    setprofile_hook, greenlets_hook, c_calls_hook, scopes_hook;

/* A profiler called as a Python profile function: by a new thread, or by a program that puts back
 * what sys.getprofile() gave it. */
PyObject *setprofile_call(PyObject *profiler, PyObject *args, PyObject *kwargs);

/* The state that the calling thread's profile function serves, if that is ours. */
State *setprofile_state(void);

#if !HAVE_MONITORING
/* Has the lines of the calling thread's frame reported, or with NULL, takes our trace function off.
 * False for lack of memory. */
bool settrace_follow(PyFrameObject *frame);
#else
#define settrace_follow(frame) true
#endif

/* Drops the result of a call, and gives 0, or -1 if there is none. */
static inline int
status_of(PyObject *result)
{
    Py_XDECREF(result);
    return result ? 0 : -1;
}

#if HAVE_FRAME_HOOK
/* Whether the frame hook would now record the calling thread just as setprofile would. */
bool frames_can_serve(const State *state, const Options *options);
#else
#define frames_can_serve(state, options) false
#endif

/* For the engine's Upcalls. */
void greenlets_watch(Thread *thread);
void greenlets_notice_function(Thread *thread, PyObject *callee);
bool greenlets_want_every_event(const Thread *thread);
void c_calls_catch_up(Thread *thread);

/* For the capsule. */
void c_calls_enter(const void *function);
void c_calls_leave(const void *function);
