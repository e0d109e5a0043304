/* lines=True: the figures of each line of the chosen code, and of the calls from each line.
 *
 * A line is to its function what a call is to its caller, so recursion is counted the same way. */
#pragma once

#include "profile/engine/records.h"

#include <stdatomic.h>

typedef struct {
    Record record; /* the parent is the function's Entry */
    Recursion recursion;
    int number;
    int64_t hits;
    Ticks self_time;
} Line;

typedef struct {
    Record record; /* the parent is the Line, and the key the callee's Entry */
    Recursion recursion;
    int64_t calls;
} LineCall;

typedef struct {
    Table lines, calls;
    atomic_bool *starved; /* set when a record is missed for lack of memory */
} Lines;

/* What every context but the bottom really is, on a track that has lines. */
typedef struct {
    ProfilerContext call;
    Line *line;           /* the one that is running; NULL unless the code is chosen */
    LineCall *from;       /* this call, from its caller's line, if that has lines */
    Ticks line_start;     /* after the call's start, which moves when a greenlet is parked */
    Ticks line_children;  /* the call's children_time at that moment */
    bool line_is_assumed; /* the function's first, until an event tells */
} LineContext;

Lines *lines_new(atomic_bool *starved);
void lines_free(Lines *lines);

/* These go with track_push, track_pop and context_change_levels. */
void lines_enter(Lines *lines, ProfilerContext *top);
void lines_leave(const ProfilerContext *top, Ticks now);
void lines_change_levels(const ProfilerContext *caller, int change);

/* The call on top of the stack has come to a line. */
void lines_hit(Lines *lines, ProfilerContext *top, int number, Ticks now);

/* The call on top of the stack has just resumed in the middle of a line. */
void lines_resume(Lines *lines, ProfilerContext *top, int number);

/* With a sign of 1, what leaving the call would add, if its open callee has taken `above`. */
void lines_credit(const ProfilerContext *call, Ticks now, Ticks above, int sign);

/* The two halves of track_merge. `entries` are the target's, by the index of the other's. */
bool lines_match(Lines *target, const Lines *other, Entry *const *entries);
void lines_add(Lines *target, const Lines *other, Entry *const *entries);
