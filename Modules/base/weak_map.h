/* A map from a tag and a Python object, the subject, that does not keep its subjects alive.
 *
 * The items of dead subjects are dropped as the map grows, so its size follows the live ones. Items
 * move then: a pointer to one is valid only until other code runs. */
#pragma once

#include "base/table.h"
#include "compat/compat.h"

#include <stdatomic.h>

typedef struct {
    Record record;   /* the parent is the tag, and the key is the subject */
    PyObject *held;  /* owned: a weak reference to the subject, or else the subject */
    PyObject *value; /* owned */
    atomic_size_t number;
} WeakItem;

typedef struct {
    Table items;
    size_t sweep_at; /* the count of items at which the dead ones are dropped */
} WeakMap;

void weak_map_init(WeakMap *map);

/* May run arbitrary code, so no other thread may be able to reach the map. */
void weak_map_free(WeakMap *map);

static inline WeakItem *
weak_map_find(const WeakMap *map, const void *tag, const PyObject *subject)
{
    WeakItem *item = table_find(&map->items, tag, subject);
    return item && (weak_referent(item->held) == subject || item->held == subject) ? item : NULL;
}

/* Adds an item, unless the subject has one under this tag. A subject that has no weak references is
 * kept alive until a later addition finds it unused, so this may run arbitrary code. Stops the
 * world, and adds nothing unless `*guard` is `expected` then. Returns false, with no exception set,
 * for lack of memory. */
bool weak_map_add(WeakMap *map, const void *tag, PyObject *subject, PyObject *value, size_t number,
                  PyObject *const *guard, const PyObject *expected);

/* A new list with a (subject, value) tuple for each live item of the tag whose number is at least
 * `lowest`, or NULL with an exception. */
PyObject *weak_map_list(const WeakMap *map, const void *tag, size_t lowest);
