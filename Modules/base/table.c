#include "base/table.h"

enum {
    FIRST_SLOTS = 32,
    BUSY_PROMOTIONS = 64,
    SPARSE_SLOTS_PER_RECORD = 32,
    MAX_SPARSE_SLOTS = 16384,
    FIRST_CHUNK = 4,
    MAX_CHUNK = 1024,
    CACHE_LINE = 64
};

struct Chunk {
    Chunk *next;
    size_t used, capacity;
    char *records; /* in the same allocation, starting on a cache line */
};

/* Shared by all empty tables, which spares table_find a test. Never written to. */
static Record *no_slots[1];

void
table_init(Table *table, size_t record_size, Heap heap)
{
    *table = (Table){.slots = no_slots, .record_size = (uint16_t)record_size, .heap = heap};
}

static void
free_slots(Table *table)
{
    if (table->slots != no_slots) {
        heap_free(table->heap, (void *)table->slots);
    }
}

void
table_free(Table *table)
{
    free_slots(table);
    for (Chunk *chunk = table->first, *next; chunk != NULL; chunk = next) {
        next = chunk->next;
        heap_free(table->heap, chunk);
    }
    table_init(table, table->record_size, table->heap);
}

static void
index_record(Table *table, Record *record)
{
    size_t index = table_hash(record->parent, record->key);
    while (table->slots[index & table->mask] != NULL) {
        index++;
    }
    table->slots[index & table->mask] = record;
}

static bool
resize_slots(Table *table, size_t size)
{
    Record **slots = (Record **)heap_calloc(table->heap, size, sizeof(Record *));
    if (slots == NULL) {
        return false;
    }
    free_slots(table);
    table->slots = slots;
    table->mask = size - 1;
    Cursor cursor = table_cursor(table);
    for (Record *record; (record = cursor_next(&cursor));) {
        index_record(table, record);
    }
    return true;
}

static bool
add_chunk(Table *table)
{
    size_t capacity = table->last ? Py_MIN(2 * table->last->capacity, MAX_CHUNK) : FIRST_CHUNK;
    Chunk *chunk =
        heap_malloc(table->heap, sizeof(Chunk) + CACHE_LINE + capacity * table->record_size);
    if (chunk == NULL) {
        return false;
    }
    char *body = (char *)(chunk + 1);
    *chunk = (Chunk){.capacity = capacity, .records = body + (0 - (uintptr_t)body) % CACHE_LINE};
    *(table->last ? &table->last->next : &table->first) = chunk;
    table->last = chunk;
    return true;
}

void *
table_add(Table *table, void *parent, const void *key)
{
    if (4 * table->count >= table->mask &&
        !resize_slots(table, Py_MAX(2 * (table->mask + 1), FIRST_SLOTS))) {
        return NULL;
    }
    if ((table->last == NULL || table->last->used == table->last->capacity) && !add_chunk(table)) {
        return NULL;
    }
    Record *record = (Record *)(table->last->records + table->last->used++ * table->record_size);
    memset(record, 0, table->record_size);
    *record = (Record){.key = key, .parent = parent};
    index_record(table, record);
    table->count++;
    return record;
}

/* Adds slots, if memory allows, to separate busy records that keep taking each other's slot. */
static void
spread_out(Table *table)
{
    size_t size = table->mask + 1;
    while (size < Py_MIN(SPARSE_SLOTS_PER_RECORD * table->count, MAX_SPARSE_SLOTS)) {
        size *= 2;
    }
    if (size > table->mask + 1) {
        resize_slots(table, size);
    }
    table->promotions = 0;
}

void
table_promote(Table *table, Record *record)
{
    if (++table->promotions == BUSY_PROMOTIONS) {
        spread_out(table);
    }
    size_t first = table_hash(record->parent, record->key) & table->mask, index = first;
    while (table->slots[index] != record) {
        index = (index + 1) & table->mask;
    }
    /* No slot between the two is empty, so a search still reaches the other record. */
    table->slots[index] = table->slots[first];
    table->slots[first] = record;
}

void *
cursor_next(Cursor *cursor)
{
    if (cursor->chunk != NULL && cursor->index == cursor->chunk->used) {
        cursor->chunk = cursor->chunk->next;
        cursor->index = 0;
    }
    return cursor->chunk ? cursor->chunk->records + cursor->index++ * cursor->record_size : NULL;
}
