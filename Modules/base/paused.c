#include "base/paused.h"

#include "base/table.h"

/* The slot that holds the key, or the free one where it belongs. */
static Paused *
find_slot(const PausedSet *set, const void *key)
{
    for (size_t index = table_hash(NULL, key);; index++) {
        Paused *slot = &set->slots[index & (set->size - 1)];
        if (slot->key == NULL || slot->key == key) {
            return slot;
        }
    }
}

bool
paused_add(PausedSet *set, Paused item)
{
    if (2 * (size_t)set->count >= set->size) {
        PausedSet larger = {
            .size = set->size ? 2 * set->size : 16, .count = set->count, .heap = set->heap};
        larger.slots = heap_calloc(set->heap, larger.size, sizeof(Paused));
        if (larger.slots == NULL) {
            return false;
        }
        for (const Paused *old = NULL; (old = paused_next(set, old));) {
            *find_slot(&larger, old->key) = *old;
        }
        heap_free(set->heap, set->slots);
        *set = larger;
    }
    *find_slot(set, item.key) = item;
    set->count++;
    return true;
}

void *
paused_find(const PausedSet *set, const void *key)
{
    const Paused *slot = set->count ? find_slot(set, key) : NULL;
    return slot != NULL && slot->key != NULL ? slot->what : NULL;
}

Paused
paused_take(PausedSet *set, const void *key)
{
    Paused *slot = set->count ? find_slot(set, key) : NULL;
    if (slot == NULL || slot->key == NULL) {
        return (Paused){0};
    }
    Paused item = *slot;
    slot->key = NULL;
    set->count--;
    /* A search stops at a free slot, so the items after this one have to be placed again. */
    for (size_t index = (size_t)(slot - set->slots) + 1;; index++) {
        Paused *later = &set->slots[index & (set->size - 1)];
        Paused moved = *later;
        if (moved.key == NULL) {
            return item;
        }
        later->key = NULL;
        *find_slot(set, moved.key) = moved;
    }
}

const Paused *
paused_next(const PausedSet *set, const Paused *item)
{
    for (size_t index = item ? (size_t)(item - set->slots) + 1 : 0; index < set->size; index++) {
        if (set->slots[index].key != NULL) {
            return &set->slots[index];
        }
    }
    return NULL;
}

void
paused_clear(PausedSet *set)
{
    if (set->slots != NULL) {
        heap_free(set->heap, set->slots);
        *set = (PausedSet){.heap = set->heap};
    }
}
