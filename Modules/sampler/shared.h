/* What the subscriptions to a sampler, and the additions in linux/, use of it. */
#pragma once

#include "sampler/audience.h"
#include "sampler/ticker.h"

/* These last as long as their sampler. */
typedef struct {
    Ticker *ticker;
    Audience *audience;
} Shared;

/* Returns false, with an exception, unless the object is a sampler on which share() was called. */
bool shared_from(PyObject *sampler, Shared *shared);

/* A converter for PyArg_Parse, from a sampler. Its plan may be changed before the first start. */
int plan_from(PyObject *sampler, Plan **plan);
