/* Tracks which thread is collecting garbage, and from which frame. The interpreter only says that
 * some thread is, so a CollectorWatch in gc.callbacks records the rest. */
#pragma once

#include "os/memory.h"

typedef struct CollectorWatch CollectorWatch;
extern PyType_Spec collector_watch_spec;

/* A converter for PyArg_Parse. The reference is borrowed. */
int collector_watch_from(PyObject *object, CollectorWatch **watch);

typedef struct {
    uint64_t number; /* 0 if there is no collection, and then the rest means nothing */
    uint64_t thread; /* the id of the thread that collects */
    Address frame;   /* that thread's frame as the collection began; may be 0 */
} Collection;

/* Returns the collection under way. Both functions are async-signal-safe. */
Collection collection_now(CollectorWatch *watch, const MemoryReader *reader);

/* Whether that collection is still under way. If not, its fields may be a mixture of two. */
bool collection_is_current(CollectorWatch *watch, Collection collection);
