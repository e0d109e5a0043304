/* Reading the store out. _core.pyi has the form of the result. */
#pragma once

#include "sampler/store.h"

typedef struct StoreCopy StoreCopy;

/* With the store locked, and so without Python. NULL for lack of memory. */
StoreCopy *store_copy(const Store *store);

/* Frees the copy, which may be NULL. */
PyObject *store_copy_finish(StoreCopy *copy);
