/* What a scope is called. A region is known by a 64-bit hash of its description, so a mark needs no
 * registration, and its strings need only last for the call. */
#pragma once

#include "base/scope_info.h"
#include "base/table.h"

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
    bool held; /* for the next registry_sweep */
    int64_t faults[FAULTS];
} KnownScope;

/* The regions of the current recording. These may be called from any thread. */

bool registry_add(const ScopeInfo *info);
bool registry_contains(ScopeKey key);
void registry_count_fault(ScopeKey key, Fault fault);
int64_t registry_index(ScopeKey key); /* of one that is there, in the order of their addition */
void registry_clear(void);

/* A sweep forgets all faults, and the regions that were not held since the last one. It spares the
 * oldest, which a suspended generator may resume by their keys alone. */
void registry_hold(ScopeKey key);
void registry_sweep(void);

const Table *registry_lock(void);
void registry_unlock(void);
