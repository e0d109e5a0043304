/* The samples of Sampler(context=True). Each such sampler is a subscriber, which follows one
 * contextvars context. Subscribers share one ticker and one store of stacks, and each has its own
 * counts of those stacks. The ticker's lock guards all of this. */
#pragma once

#include "sampler/rounds.h"

/* How often one of a subscriber's tracks was at a node of the store. */
typedef struct {
    Index track, node;
    uint64_t samples; /* 0 in a free slot */
} StackCount;

typedef struct {
    StackCount *slots;
    size_t count, size;
} StackCounts;

/* A task or a thread that inherited the context. */
typedef struct {
    Address context;
    ThreadIds thread;
} Child;

/* The task, greenlet or thread that enabled a subscriber. */
typedef struct {
    uint64_t number; /* labels the contexts that descend from the owner's */
    Address context;
    ThreadIds thread;
    Address coroutine;   /* a task's outermost coroutine, or 0 */
    Address frame_field; /* where a greenlet keeps its frame, or 0 */
} Owner;

/* All zeros is a valid start. Track 0 is the owner's, and the children's follow. */
typedef struct Subscriber {
    struct Subscriber *next, **link; /* among the running or the stopped; `link` points to it */
    Owner owner;
    Ticks since;
    uint64_t seen_in;    /* the last round that found the owner on its thread */
    Index last_stack;    /* the owner's, running or not */
    Index waiting_stack; /* where the owner was last found suspended */
    bool may_have_moved; /* since `waiting_stack` was read */
    unsigned failures;   /* rounds in a row that did not find the owner */
    uint64_t waited;     /* samples of waiting that have no stack yet */

    StackCounts counts;
    Child *children;
    size_t child_count;
    Losses losses;
} Subscriber;

/* Reading the stacks of suspended owners gets 1/40 of the time, and can save up 10 ms of it. */
enum {
    ALLOWANCE_DIVISOR = 40,
    MAX_ALLOWANCE = 10000000
};

typedef struct ContextSamples {
    Store *store;
    Ticks interval;
    Subscriber *running, *stopped;
    uint64_t round;
    Ticks last_round, last_used;
    Ticks until_compaction; /* counted down by the intervals that rounds stand for */
    int64_t allowance;      /* nanoseconds left for reading the stacks of suspended owners */
} ContextSamples;

void subscriber_start(ContextSamples *contexts, Subscriber *subscriber, Owner owner);
void subscriber_stop(ContextSamples *contexts, Subscriber *subscriber);
void subscriber_clear(Subscriber *subscriber);

/* Clears a subscriber, and takes it off its list. */
void subscriber_remove(Subscriber *subscriber);

extern const ContextOperations CONTEXT_OPERATIONS;

/* Whether no subscriber has run for so long that the ticker should end. */
bool context_samples_are_unused(const ContextSamples *contexts);

/* Copies a subscriber's samples, with track N under the number N + 1. The owner's stacks begin at
 * the function `outermost`, if that is not NULL and is on them. Returns NULL for lack of memory. */
StoreCopy *subscriber_copy(const ContextSamples *contexts, const Subscriber *subscriber,
                           const PyCodeObject *outermost);
