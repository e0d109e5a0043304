/* Zeroed memory straight from the system, of which only the pages that are written are resident.
 *
 * calloc will not do: once it has freed a block of this size, it takes the next from its heap and
 * writes the zeros itself. */
#pragma once

#include "compat/compat.h"

/* NULL for lack of memory. */
void *pages_new(size_t size);
void pages_free(void *pages, size_t size);

/* Returns them zeroed, and if it can, no longer resident. They may have moved. */
void *pages_clear(void *pages, size_t size);
