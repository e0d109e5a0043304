/* A hash table of fixed-size records, each found by two pointers.
 *
 * Records are only ever added. They never move, and they are visited in the order of their
 * addition, so a record that points to an older one is always met after it. */
#pragma once

#include "base/heap.h"

/* The first member of every record. */
typedef struct {
    const void *key;
    void *parent;
} Record;

typedef struct Chunk Chunk;

typedef struct {
    Record **slots; /* open addressing, at most a quarter full */
    size_t mask;
    size_t count;
    Chunk *first, *last;
    uint16_t record_size;
    uint16_t promotions; /* since it was last spread out */
    Heap heap;
} Table;

void table_init(Table *table, size_t record_size, Heap heap);
void table_free(Table *table);

/* Returns a zeroed record, or NULL, with no exception set, when memory runs out. */
void *table_add(Table *table, void *parent, const void *key);

static inline size_t
table_hash(const void *parent, const void *key)
{
    /* Addresses differ in their middle bits; the product carries those into the upper half. The
     * parent is the later of the two to be loaded, so it gets less work: just enough to keep the
     * records of neighbouring parents from forming runs. */
    uint64_t scattered = (uint64_t)(uintptr_t)key * UINT64_C(0x9E3779B97F4A7C15);
    return (size_t)(scattered >> 36) + ((uintptr_t)parent >> 4) * 9;
}

static inline bool
record_is(const Record *record, const void *parent, const void *key)
{
    return likely(record->key == key) && likely(record->parent == parent);
}

static inline void *
table_find(const Table *table, const void *parent, const void *key)
{
    for (size_t index = table_hash(parent, key);; index++) {
        Record *record = table->slots[index & table->mask];
        if (unlikely(record == NULL) || record_is(record, parent, key)) {
            return record;
        }
    }
}

/* Looks in the first slot only, so NULL does not mean that there is no such record. */
static inline void *
table_find_in_first_slot(const Table *table, const void *parent, const void *key)
{
    Record *record = table->slots[table_hash(parent, key) & table->mask];
    return likely(record != NULL) && record_is(record, parent, key) ? record : NULL;
}

/* Moves a record of the table to where table_find_in_first_slot looks for it. */
void table_promote(Table *table, Record *record);

typedef struct {
    Chunk *chunk;
    size_t index, record_size;
} Cursor;

static inline Cursor
table_cursor(const Table *table)
{
    return (Cursor){.chunk = table->first, .record_size = table->record_size};
}

void *cursor_next(Cursor *cursor); /* NULL at the end */
