/* lines=True: the hits and times of each line that the filter includes, and the calls made from it.
 *
 * A line is to its function what a call is to its caller, so recursion is counted the same way. */
#pragma once

#include "profile/engine/line_starts.h"
#include "profile/engine/records.h"

#include <stdatomic.h>

typedef struct {
    Record record; /* the parent is the function's Entry */
    Recursion recursion;
    int number;
    int64_t hits;
    int64_t events; /* also those that only returned to the line, which cost as much */
    Ticks self_time;
    uint8_t *starts; /* owned; see line_starts.h. Only a function's first line has them */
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

/* On a track with lines, every ProfilerContext but the bottom one is really a LineContext. */
typedef struct {
    ProfilerContext call;
    Line *line;            /* the running line; NULL unless the filter includes the code */
    LineCall *from;        /* the record of this call under its caller's line, or NULL */
    Ticks line_start;      /* relative to the call's start, which moves if it is parked */
    Ticks line_children;   /* the call's children_time at that moment */
    const uint8_t *starts; /* the function's, or NULL before its first line event */
    int last_offset;       /* of the latest line event since the call started or resumed */
    bool line_is_assumed;  /* `line` is the function's first, until a line event comes */
} LineContext;

Lines *lines_new(atomic_bool *starved);
void lines_free(Lines *lines);

/* These accompany track_push, track_pop and context_change_levels, in that order. */
void lines_enter(Lines *lines, ProfilerContext *top);
void lines_leave(const ProfilerContext *top, Ticks now);
void lines_change_levels(const ProfilerContext *caller, int change);

static inline bool
lines_have_starts(const ProfilerContext *top)
{
    return ((const LineContext *)top)->starts != NULL;
}

/* Takes over the result of line_starts_of for the call on top. Returns whether it has them now. */
bool lines_set_starts(Lines *lines, ProfilerContext *top, uint8_t *starts);

/* The call on top of the stack, which must have its starts, has come to a line at that offset. */
void lines_reach(Lines *lines, ProfilerContext *top, int number, int offset, Ticks now);

/* The call on top of the stack has just resumed in the middle of a line. */
void lines_resume(Lines *lines, ProfilerContext *top, int number);

/* Adds what leaving the call now would add, or with a sign of -1 takes that back. `above` is the
 * time so far of the call's open callee. */
void lines_credit(const ProfilerContext *call, Ticks now, Ticks above, int sign);

/* The two halves of track_merge. `entries` are the target's, by the index of the other's. */
bool lines_match(Lines *target, const Lines *other, Entry *const *entries);
void lines_add(Lines *target, const Lines *other, Entry *const *entries);
