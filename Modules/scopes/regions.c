#include "scopes/regions.h"

#include "os/lock.h"

static Lock lock;
static Table regions;

static uint64_t
hash_text(uint64_t hash, const char *text)
{
    do { /* FNV-1a, with the NUL, so that "ab", "c" differs from "a", "bc" */
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001B3);
    } while (*text++ != '\0');
    return hash;
}

Mark
mark_make(const char *name, const char *layer, const char *phase, bool subtract)
{
    Mark mark = {name ? name : "", layer ? layer : "", phase ? phase : "", subtract, NULL};
    uint64_t hash = UINT64_C(0xCBF29CE484222325) + subtract;
    hash = hash_text(hash_text(hash_text(hash, mark.name), mark.layer), mark.phase);
    mark.key = (RegionKey)(uintptr_t)(hash ? hash : 1); /* NOLINT(performance-no-int-to-ptr) */
    return mark;
}

const Table *
regions_lock(void)
{
    lock_take(&lock);
    if (regions.slots == NULL) {
        table_init(&regions, sizeof(Region), HEAP_SYSTEM);
    }
    return &regions;
}

void
regions_unlock(void)
{
    lock_give(&lock);
}

static bool
add(const Mark *mark)
{
    size_t name = strlen(mark->name) + 1, layer = strlen(mark->layer) + 1;
    size_t size = name + layer + strlen(mark->phase) + 1;
    char *texts = malloc(size);
    Region *region = texts ? table_add(&regions, NULL, mark->key) : NULL;
    if (region == NULL) {
        free(texts);
        return false;
    }
    memcpy(texts, mark->name, name);
    memcpy(texts + name, mark->layer, layer);
    memcpy(texts + name + layer, mark->phase, size - name - layer);
    *region = (Region){region->record, texts, size, regions.count - 1, mark->subtract, false, {0}};
    return true;
}

bool
regions_add(const Mark *mark)
{
    bool added = table_find(regions_lock(), NULL, mark->key) || add(mark);
    regions_unlock();
    return added;
}

bool
regions_contain(RegionKey key)
{
    bool found = table_find(regions_lock(), NULL, key) != NULL;
    regions_unlock();
    return found;
}

int64_t
regions_index(RegionKey key)
{
    size_t index = ((Region *)table_find(regions_lock(), NULL, key))->index;
    regions_unlock();
    return (int64_t)index;
}

void
regions_blame(RegionKey key, Fault fault)
{
    Region *region = table_find(regions_lock(), NULL, key);
    if (region != NULL) {
        region->faults[fault]++;
    }
    regions_unlock();
}

void
regions_clear(void)
{
    Cursor cursor = table_cursor(regions_lock());
    for (const Region *region; (region = cursor_next(&cursor));) {
        free(region->texts);
    }
    table_free(&regions);
    regions_unlock();
}

void
regions_hold(RegionKey key)
{
    Region *region = table_find(regions_lock(), NULL, key);
    if (region != NULL) {
        region->held = true;
    }
    regions_unlock();
}

void
regions_sweep(void)
{
    enum {
        SPARED = 1024
    };
    Table all = *regions_lock();
    table_init(&regions, sizeof(Region), HEAP_SYSTEM);
    Cursor cursor = table_cursor(&all);
    for (const Region *old; (old = cursor_next(&cursor));) {
        bool stays = old->held || old->index < SPARED;
        Region *kept = stays ? table_add(&regions, NULL, old->record.key) : NULL;
        if (kept == NULL) {
            free(old->texts);
            continue;
        }
        *kept = (Region){kept->record,  old->texts, old->size, regions.count - 1,
                         old->subtract, false,      {0}};
    }
    table_free(&all);
    regions_unlock();
}
