/* A hash set of things that are paused, each known by an address: suspended coroutines, or the
 * stacks of greenlets that are switched out. Unlike in a Table, items can be removed, so it also
 * serves as an index of things that come and go. */
#pragma once

#include "base/heap.h"
#include "os/clock.h"

typedef struct {
    const void *key; /* NULL in a free slot */
    void *what;
    Ticks since;
} Paused;

/* All zeros is an empty set. */
typedef struct {
    Paused *slots;
    size_t size;
    uint32_t count;
    Heap heap;
} PausedSet;

/* The key must be new. Returns false for lack of memory. */
bool paused_add(PausedSet *set, Paused item);

/* The `what` of an item, or NULL if there is none. */
void *paused_find(const PausedSet *set, const void *key);

/* Removes an item and returns it. Its key is NULL if there was none. */
Paused paused_take(PausedSet *set, const void *key);

/* The item after this one, or with NULL, the first. Returns NULL at the end. */
const Paused *paused_next(const PausedSet *set, const Paused *item);

void paused_clear(PausedSet *set);
