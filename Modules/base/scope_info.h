/* What describes a scope, and the listener through which a Profile's timeline receives scopes. */
#pragma once

#include "compat/compat.h"

#include <stdatomic.h>

typedef const void *ScopeKey; /* a hash of the description; never NULL, and no real pointer */

typedef struct {
    const char *name, *layer, *phase; /* UTF-8; empty for none */
    bool subtract;
    ScopeKey key;
} ScopeInfo;

/* The key is a hash, so a scope needs no declaration. A NULL string stands for an empty one. */
ScopeInfo scope_info_make(const char *name, const char *layer, const char *phase, bool subtract);

/* A scope's texts are its name, layer and phase in one block, each ending in a NUL. */
static inline size_t
scope_texts_size(const ScopeInfo *info)
{
    return strlen(info->name) + strlen(info->layer) + strlen(info->phase) + 3;
}

static inline void
scope_texts_copy(const ScopeInfo *info, char *texts)
{
    size_t name = strlen(info->name) + 1, layer = strlen(info->layer) + 1;
    size_t phase = strlen(info->phase) + 1;
    memcpy(texts, info->name, name);
    memcpy(texts + name, info->layer, layer);
    memcpy(texts + name + layer, info->phase, phase);
}

typedef enum {
    SCOPE_ENTER,
    SCOPE_LEAVE,
    SCOPE_SWITCH /* leave, and if it was open, enter again under another description */
} ScopeEvent;

/* `owner` is the key under which the scope was opened. `info` is NULL for SCOPE_LEAVE. */
typedef void ScopeListener(ScopeEvent event, ScopeKey owner, const ScopeInfo *info);

/* Set while a timeline is being recorded. It may be called from any thread, and may run code. */
extern _Atomic(ScopeListener *) scope_listener;

static inline bool
scopes_have_listener(void)
{
    return unlikely(atomic_load_explicit(&scope_listener, memory_order_relaxed) != NULL);
}

static inline void
scope_announce(ScopeEvent event, ScopeKey owner, const ScopeInfo *info)
{
    ScopeListener *listener = atomic_load_explicit(&scope_listener, memory_order_relaxed);
    if (unlikely(listener != NULL)) {
        listener(event, owner, info);
    }
}
