#include "scopes/registry.h"

#include "os/lock.h"

static Lock lock;
static Table registry;

const Table *
registry_lock(void)
{
    lock_take(&lock);
    if (registry.slots == NULL) {
        table_init(&registry, sizeof(KnownScope), HEAP_SYSTEM);
    }
    return &registry;
}

void
registry_unlock(void)
{
    lock_give(&lock);
}

static bool
add(const ScopeInfo *info)
{
    size_t size = scope_texts_size(info);
    char *texts = malloc(size);
    KnownScope *known = texts ? table_add(&registry, NULL, info->key) : NULL;
    if (known == NULL) {
        free(texts);
        return false;
    }
    scope_texts_copy(info, texts);
    *known =
        (KnownScope){known->record, texts, size, registry.count - 1, info->subtract, false, {0}};
    return true;
}

bool
registry_add(const ScopeInfo *info)
{
    bool added = table_find(registry_lock(), NULL, info->key) || add(info);
    registry_unlock();
    return added;
}

bool
registry_contains(ScopeKey key)
{
    bool found = table_find(registry_lock(), NULL, key) != NULL;
    registry_unlock();
    return found;
}

int64_t
registry_index(ScopeKey key)
{
    size_t index = ((KnownScope *)table_find(registry_lock(), NULL, key))->index;
    registry_unlock();
    return (int64_t)index;
}

void
registry_count_fault(ScopeKey key, Fault fault)
{
    KnownScope *known = table_find(registry_lock(), NULL, key);
    if (known != NULL) {
        known->faults[fault]++;
    }
    registry_unlock();
}

void
registry_clear(void)
{
    Cursor cursor = table_cursor(registry_lock());
    for (const KnownScope *known; (known = cursor_next(&cursor));) {
        free(known->texts);
    }
    table_free(&registry);
    registry_unlock();
}

void
registry_hold(ScopeKey key)
{
    KnownScope *known = table_find(registry_lock(), NULL, key);
    if (known != NULL) {
        known->held = true;
    }
    registry_unlock();
}

void
registry_sweep(void)
{
    enum {
        SPARED = 1024
    };
    Table all = *registry_lock();
    table_init(&registry, sizeof(KnownScope), HEAP_SYSTEM);
    Cursor cursor = table_cursor(&all);
    for (const KnownScope *old; (old = cursor_next(&cursor));) {
        bool stays = old->held || old->index < SPARED;
        KnownScope *kept = stays ? table_add(&registry, NULL, old->record.key) : NULL;
        if (kept == NULL) {
            free(old->texts);
            continue;
        }
        *kept = (KnownScope){kept->record,  old->texts, old->size, registry.count - 1,
                             old->subtract, false,      {0}};
    }
    table_free(&all);
    registry_unlock();
}
