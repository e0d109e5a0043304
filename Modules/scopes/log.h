/* A log is what Scopes records on one thread: a tree of scopes, and a stack of open scopes for each
 * of the thread's tasks. Nothing here needs the GIL. The caller holds the log's lock. */
#pragma once

#include "base/paused.h"
#include "base/tracks.h"
#include "base/tree.h"
#include "os/lock.h"
#include "scopes/registry.h"

typedef struct {
    ScopeKey owner;   /* the key under which it was opened, and will be closed */
    ScopeKey current; /* differs from the owner once the scope has switched phase */
} ScopeKeys;

typedef struct {
    ScopeKeys keys;
    Node *node; /* NULL past the node budget */
    Ticks start;
    bool resumed; /* its call is counted already */
} OpenScope;

typedef struct {
    OpenScope *scopes;
    size_t depth, room;
} ScopeStack;

typedef struct Log {
    Lock lock;
    Tree tree;
    ScopeStack stack; /* of the task that is running */
    Task task;
    PausedSet other_stacks; /* of the tasks that have scopes open, and are waiting */

    uint64_t serial; /* or OTHER_TRACKS */
    char thread_name[THREAD_NAME_SIZE];
    bool thread_ended;
    struct Log *next;

    /* The thread state and context version when `task` was last asked. See session_task_log. */
    const void *checked_thread;
    uint64_t checked_version;
} Log;

void log_init(Log *log, NodeBudget *budget);

/* Forgets everything, open scopes too, and frees the memory. */
void log_reset(Log *log);

void log_set_task(Log *log, Task task);

/* An `info` without strings resumes a paused scope, and does nothing if its key is unknown. */
void log_enter(Log *log, ScopeKey owner, const ScopeInfo *info, Ticks now);

/* How many scopes are open from the innermost one of `owner` to the top, or 0 if it has none. */
size_t log_height_of(const Log *log, ScopeKey owner);

/* Closes the innermost scope of `owner`, and any still open inside it, which count as faults. */
bool log_leave(Log *log, ScopeKey owner, Ticks now);

/* Closes the top scope, and returns the keys with which to resume it. */
ScopeKeys log_pause_top(Log *log, Ticks now);

void log_close_all(Log *log, Ticks now);

/* Calls `visit` for the open scopes of all tasks, each after the one around it. */
typedef void OpenScopeVisitor(Log *log, OpenScope *scope, Node *parent, Ticks now);
void log_visit_open_scopes(Log *log, OpenScopeVisitor *visit, Ticks now);

/* Forgets everything but the open scopes, whose time starts again. */
void log_start_over(Log *log, Ticks now);
