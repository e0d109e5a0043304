/* The samplers that each follow one context, and share one thread and one store.
 *
 * The store has the stacks, and each subscriber has its own counts of them. All of this is guarded
 * by the ticker's lock. */
#pragma once

#include "os/clock.h"
#include "sampler/codes.h"
#include "sampler/label.h"
#include "sampler/walk.h"

/* How often one of a subscriber's tracks was at a node of the store. */
typedef struct {
    Index track, node;
    uint64_t samples; /* 0 in a free slot */
} Tally;

typedef struct {
    Tally *slots;
    size_t count, size;
} Tallies;

/* A task or a thread that inherited the context. */
typedef struct {
    Address context;
    ThreadIds thread;
} Child;

/* What enabled a subscriber. It waits whenever it is not on its thread. */
typedef struct {
    uint64_t number; /* in the variable of the contexts that descend from it */
    Address context;
    ThreadIds thread;
    Address coroutine;   /* the outermost, if it is a task */
    Address frame_field; /* if it is a greenlet */
} Owner;

/* All zeros is a valid start. Track 0 is the owner's, and the children's follow. */
typedef struct Subscriber {
    struct Subscriber *next, **link; /* among the running or the stopped; `link` points to it */
    Owner owner;
    Ticks since;
    uint64_t seen_in;    /* the last round that found the owner on its thread */
    Index last_stack;    /* the owner's, running or not */
    Index waiting_stack; /* where it last waited */
    bool may_have_moved; /* since then */
    unsigned failures;   /* to find it anywhere, in a row */
    uint64_t waited;     /* samples of waiting that have no stack yet */

    Tallies tallies;
    Child *children;
    size_t child_count;
    Losses losses;
} Subscriber;

/* Reading the stacks of suspended owners gets 1/40 of the time, and can save up 10 ms of it. */
enum {
    ALLOWANCE_DIVISOR = 40,
    MOST_ALLOWANCE = 10000000
};

typedef struct Audience {
    Store *store;
    Ticks interval;
    Subscriber *running, *stopped;
    uint64_t round;
    Ticks last_round, last_used;
    Ticks until_compaction; /* counted down by the intervals that rounds stand for */
    int64_t allowance;      /* nanoseconds that may go into reading the stacks of those who wait */
} Audience;

void audience_start(Audience *audience, Subscriber *subscriber, Owner owner);
void audience_stop(Audience *audience, Subscriber *subscriber);
void audience_clear(Subscriber *subscriber);

/* Clears it, and takes it off its list. */
void audience_remove(Subscriber *subscriber);

/* In a round: for each thread that has a stack, which is NO_INDEX if it found no room. */
void audience_see(Audience *audience, ThreadIds thread, const Label *label, Index stack,
                  uint64_t intervals, bool moved);

/* What a round lends for the reading of stacks. */
typedef struct {
    const MemoryReader *reader;
    Walk *walk;
    Codes *codes;
    Place *places;
} Tools;

/* Gives the round to the owners that were not seen. May change the store's generation. */
void audience_end_round(Audience *audience, const Tools *tools, uint64_t intervals);

/* Whether nobody has been running for so long that the thread should end. */
bool audience_has_left(const Audience *audience);

/* A subscriber's samples, with track N under the number N + 1. The owner's stacks begin at the
 * function `outermost` where they have it; it may be NULL. NULL for lack of memory. */
StoreCopy *audience_copy(const Audience *audience, const Subscriber *subscriber,
                         const PyCodeObject *outermost);
