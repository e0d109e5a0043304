/* Which thread is collecting garbage, and from which frame. The interpreter only says that some
 * thread is, so an object in gc.callbacks takes note. */
#pragma once

#include "os/memory.h"

typedef struct CollectorWatch CollectorWatch;
extern PyType_Spec collector_watch_spec;

/* A converter for PyArg_Parse. The reference is borrowed. */
int collector_watch_from(PyObject *object, CollectorWatch **watch);

typedef struct {
    uint64_t number; /* 0 if there is no collection, and then the rest means nothing */
    uint64_t thread; /* its id */
    Address frame;   /* the thread's current one as it began; may be 0 */
} Collection;

/* The collection under way. Async-signal-safe, as is the next. */
Collection collection_now(CollectorWatch *watch, const MemoryReader *reader);

/* Whether collection_now would give the same. If not, what it gave may be a mixture of two. */
bool collection_is_current(CollectorWatch *watch, Collection collection);
