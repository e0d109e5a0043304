/* The records that a track keeps: functions, the calls between them, and open calls. */
#pragma once

#include "base/table.h"
#include "base/tree.h"

/* The counts that keep a recursive function, or edge, from having its time added twice. */
typedef struct {
    int64_t level; /* how many of its calls are open, not counting the top of the stack */
    int64_t recursive_calls;
    Ticks total_time; /* of the outermost calls only */
} Recursion;

/* A function. Its calls and inline time are sums over its subentries, so no event writes them. */
typedef struct {
    Record record;
    Recursion recursion;
    PyObject *name;             /* owned: the code object, a builtin's label, or see c_names.h */
    size_t index;               /* its place in the table */
    struct Subentry *successor; /* in a large track: the call that started next, the last time */
    int64_t invocations; /* of a coroutine function, with awaits=True, as is suspended_time */
    Ticks suspended_time;
    const void *last_run; /* the run that suspended last, and the track's `unwinding` then */
    uint64_t last_unwinding;
    int64_t longest_call; /* with a timeline */
} Entry;

/* Whether the entry is Python code whose callees are recorded: no builtin, and no opaque callee. */
static inline bool
entry_is_code(const Entry *entry)
{
    return entry->record.key == entry->name;
}

/* An edge: the calls from one function, record.parent, to another. It fills one cache line. */
typedef struct Subentry {
    Record record;
    Recursion recursion;
    Entry *callee;
    int64_t calls;
    Ticks inline_time;
} Subentry;

/* An open call. A closed one stays linked above the top of the stack: that is the freelist. */
typedef struct ProfilerContext {
    Subentry *subentry;
    Entry *function; /* the subentry's callee, one load nearer */
    Ticks start;
    Ticks children_time;
    const void *builtin; /* see track_push; only ever compared */
    Node *node;          /* if the track has a tree */
    struct ProfilerContext *below, *above;
} ProfilerContext;

/* Counts calls that ended at the top of the stack. */
static inline void
recursion_credit(Recursion *recursion, int64_t calls, Ticks elapsed)
{
    if (recursion->level == 0) {
        recursion->total_time += elapsed;
    }
    else {
        recursion->recursive_calls += calls;
    }
}
