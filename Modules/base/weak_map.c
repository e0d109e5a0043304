#include "base/weak_map.h"

enum {
    FIRST_SWEEP = 256
};

void
weak_map_init(WeakMap *map)
{
    table_init(&map->items, sizeof(WeakItem), HEAP_PYTHON);
    map->sweep_at = FIRST_SWEEP;
}

static void
free_items(Table *items)
{
    Cursor cursor = table_cursor(items);
    for (const WeakItem *item; (item = cursor_next(&cursor));) {
        Py_DECREF(item->held);
        Py_DECREF(item->value);
    }
    table_free(items);
}

void
weak_map_free(WeakMap *map)
{
    free_items(&map->items);
}

static bool
is_alive(const WeakItem *item)
{
    return item->held == item->record.key || weak_referent(item->held) == item->record.key;
}

/* Whether the subject would be dead but for this item. */
static bool
is_last_holder(const WeakItem *item)
{
    return item->held == item->record.key && Py_REFCNT(item->held) == 1;
}

static void
fill(WeakItem *item, PyObject *held, PyObject *value, size_t number)
{
    item->held = Py_NewRef(held);
    item->value = Py_NewRef(value);
    atomic_store(&item->number, number);
}

/* Gives the map a table of its live items only. Returns the table to free once the world runs. */
static Table
sweep(WeakMap *map)
{
    Table live, old = map->items;
    table_init(&live, sizeof(WeakItem), HEAP_PYTHON);
    Cursor cursor = table_cursor(&old);
    for (const WeakItem *item; (item = cursor_next(&cursor));) {
        if (is_alive(item) && !is_last_holder(item)) {
            WeakItem *copy = table_add(&live, item->record.parent, item->record.key);
            if (copy == NULL) {
                return live;
            }
            fill(copy, item->held, item->value, item->number);
        }
    }
    map->items = live;
    map->sweep_at = 2 * live.count + FIRST_SWEEP;
    return old;
}

bool
weak_map_add(WeakMap *map, const void *tag, PyObject *subject, PyObject *value, size_t number,
             PyObject *const *guard, const PyObject *expected)
{
    PyObject *held =
        can_hold_weakly(subject) ? PyWeakref_NewRef(subject, NULL) : Py_NewRef(subject);
    if (held == NULL) {
        PyErr_Clear();
        return false;
    }
    Table swept;
    table_init(&swept, sizeof(WeakItem), HEAP_PYTHON);
    PyObject *old_held = NULL, *old_value = NULL;
    WeakItem *item = NULL;
    world_stop();
    bool is_wanted = *guard == expected && weak_map_find(map, tag, subject) == NULL;
    if (is_wanted) {
        swept = map->items.count >= map->sweep_at ? sweep(map) : swept;
        item = table_find(&map->items, tag, subject); /* of a dead subject at the same address */
        item = item ? item : table_add(&map->items, (void *)tag, subject);
    }
    if (item != NULL) {
        old_held = item->held;
        old_value = item->value;
        fill(item, held, value, number);
    }
    world_start();
    Py_DECREF(held);
    Py_XDECREF(old_held);
    Py_XDECREF(old_value);
    free_items(&swept);
    return item != NULL || !is_wanted;
}

PyObject *
weak_map_list(const WeakMap *map, const void *tag, size_t lowest)
{
    /* The items are copied first, because making an object may let another thread sweep the map. */
    WeakItem *copies = PyMem_New(WeakItem, map->items.count);
    if (copies == NULL) {
        return PyErr_NoMemory();
    }
    size_t count = 0;
    Cursor cursor = table_cursor(&map->items);
    for (const WeakItem *item; (item = cursor_next(&cursor));) {
        if (item->record.parent == tag && item->number >= lowest) {
            copies[count].record = item->record;
            fill(&copies[count++], item->held, item->value, 0);
        }
    }
    PyObject *list = PyList_New(0);
    for (const WeakItem *item = copies; item < copies + count; item++) {
        if (list != NULL && is_alive(item)) {
            PyObject *subject = item->held == item->record.key ? Py_NewRef(item->held)
                                                               : PyObject_CallNoArgs(item->held);
            PyObject *pair = subject ? PyTuple_Pack(2, subject, item->value) : NULL;
            if (pair == NULL || (subject != Py_None && PyList_Append(list, pair) < 0)) {
                Py_CLEAR(list);
            }
            Py_XDECREF(pair);
            Py_XDECREF(subject);
        }
        Py_DECREF(item->held);
        Py_DECREF(item->value);
    }
    PyMem_Free(copies);
    return list;
}
