/* The two allocators. Python's is quick, and visible to tracemalloc, but needs the GIL. Memory that
 * is also used without the GIL comes from the system. */
#pragma once

#include "compat/compat.h"

typedef enum {
    HEAP_PYTHON,
    HEAP_SYSTEM
} Heap;

static inline void *
heap_malloc(Heap heap, size_t size)
{
    return heap == HEAP_PYTHON ? PyMem_Malloc(size) : malloc(size);
}

static inline void *
heap_calloc(Heap heap, size_t count, size_t size)
{
    return heap == HEAP_PYTHON ? PyMem_Calloc(count, size) : calloc(count, size);
}

static inline void
heap_free(Heap heap, void *memory)
{
    (heap == HEAP_PYTHON ? PyMem_Free : free)(memory);
}
