/* What a scope is called. A region is known by a 64-bit hash of its description, so a mark needs no
 * registration, and its strings need only last for the call. */
#pragma once

#include "base/mark.h"
#include "base/table.h"

/* Takes NULL for an empty string. */
Mark mark_make(const char *name, const char *layer, const char *phase, bool subtract);

typedef enum {
    FAULT_LEFT_OPEN,
    FAULT_OUT_OF_ORDER,
    FAULTS
} Fault;

typedef struct {
    Record record;
    char *texts; /* name, layer and phase, each ending in a NUL */
    size_t size, index;
    bool subtract;
    bool held; /* for the next regions_sweep */
    int64_t faults[FAULTS];
} Region;

/* The regions of the current recording. These may be called from any thread. */

bool regions_add(const Mark *mark);
bool regions_contain(RegionKey key);
void regions_blame(RegionKey key, Fault fault);
int64_t regions_index(RegionKey key); /* of one that is there, in the order of their addition */
void regions_clear(void);

/* A sweep forgets all faults, and the regions that were not held since the last one. It spares the
 * oldest, which a suspended generator may resume by their keys alone. */
void regions_hold(RegionKey key);
void regions_sweep(void);

const Table *regions_lock(void);
void regions_unlock(void);
