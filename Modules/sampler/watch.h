/* One round of sampling: which threads there are, which of them are due, and where each one is. */
#pragma once

#include "os/clock.h"
#include "sampler/c_frames.h"
#include "sampler/codes.h"
#include "sampler/label.h"
#include "sampler/linux/libdw.h"
#include "sampler/walk.h"

enum {
    MOST_FOR_ONE_STACK = 10 /* intervals, beyond which a late sample may mislead */
};

typedef struct Watch Watch;
typedef struct Watched Watched;

/* What C frames add to the work of a watch. */
typedef struct {
    bool (*open)(Watch *watch); /* sets `c_frames`, or errno */
    void (*close)(Watch *watch);
    void (*prepare)(Watch *watch);                         /* for a round */
    void (*collect)(Watch *watch, const Watched *watched); /* what has come since the last */
    CFrames (*find)(Watch *watch, Watched *watched); /* for the stack just taken, now or later */
    void (*drop_probe)(Watched *watched);
} NativeOperations;

typedef struct {
    Ticks interval; /* nanoseconds */
    bool cpu_clock;
    bool timer_disabled;             /* for tests: only ticker_run_round starts a round */
    uint64_t only_thread;            /* its id, or 0 for all */
    PyInterpreterState *interpreter; /* never followed; it may be gone */
    CollectorWatch *collector;       /* the sampler holds a reference */
    Ticks missed;              /* time before the start that the first stacks are to stand for */
    const Variable *variable;  /* labels samples; guarded like the store */
    struct Audience *audience; /* gets the samples, by their labels; if NULL, labels are tags */

    /* The rest is for Linux only. */
    const NativeOperations *native; /* NULL without C frames */
    bool hide_interpreter;          /* leave its own C frames out */
    Libdw libdw;
    Target target;
    void (*sample_target)(Watch *watch, Watched *watched, uint64_t intervals, bool on_time);
    bool filtered;    /* see os_filter_may_kill */
    uintptr_t leader; /* see os_thread_leader */
} Plan;

struct Watched {
    Address state; /* its PyThreadState */
    ThreadIds ids;
    Ticks cpu_time;   /* as of the last round; 0 before the first */
    Ticks cpu_owed;   /* CPU time for which no sample has been taken yet */
    Index last_stack; /* NO_INDEX if it may have moved on */
    uint64_t put_off; /* samples for which no stack could be read yet */
    Label label;      /* of the last stack */
    unsigned rounds;  /* of another process's thread */
    bool has_run;
    bool look_again;     /* even if it has not moved */
    struct Probe *probe; /* NULL until C frames are wanted of it */
};

struct Watch {
    Plan plan;
    Store *store;
    MemoryReader reader;
    uint64_t generation; /* of the store */

    Watched *threads; /* newest first, as the interpreter lists them */
    size_t thread_count;
    uint64_t next_thread_id; /* when they were listed */
    int rounds_until_listing;
    bool target_ended;  /* so its pid may be another's */
    bool forked_from_c; /* so the interpreter still lists the threads of the parent */

    GilLayout gil; /* all zeros if it cannot tell which threads have moved */
    Address gil_holder;
    unsigned long gil_switches;
    unsigned long sole_runner; /* see find_sole_runner */

    Walk walk;
    Place places[MOST_FRAMES];
    Codes codes;

    struct CFrameSource *c_frames; /* NULL without them */
};

/* On the thread that will use it. NULL, with errno set, on failure. */
Watch *watch_new(const Plan *plan, Store *store);
void watch_free(Watch *watch);

/* `intervals` have begun since the last round: one, unless this round is very late. */
void watch_round(Watch *watch, uint64_t intervals, bool on_time);

/* Leaves the stack in `walk` and `places`. If it cannot be read, the samples are put off. */
bool watch_take_stack(Watch *watch, Watched *watched, uint64_t samples);

/* Puts a stack into the store, with its C frames among its Python frames. `places` must be those of
 * the walk's frames. Returns the innermost node, or NO_INDEX if full. */
Index watch_fold_stack(const Watch *watch, const Watched *watched, const Walk *walk, CFrames c);
