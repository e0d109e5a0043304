/* The registry of the scopes that the session has met: their texts and faults, by key. */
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
    bool held; /* the next registry_sweep keeps it */
    int64_t faults[FAULTS];
} KnownScope;

/* All these functions may be called from any thread. */

bool registry_add(const ScopeInfo *info);
bool registry_contains(ScopeKey key);
void registry_count_fault(ScopeKey key, Fault fault);
int64_t registry_index(ScopeKey key); /* a known scope's place in the order of addition */
void registry_clear(void);

/* A sweep forgets all faults, and the scopes that were not held since the last sweep. It spares the
 * oldest scopes, which a suspended generator may resume by their keys alone. */
void registry_hold(ScopeKey key);
void registry_sweep(void);

const Table *registry_lock(void);
void registry_unlock(void);
