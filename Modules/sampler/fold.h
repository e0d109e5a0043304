/* Putting one stack into the store, with its C frames among its Python frames. */
#pragma once

#include "sampler/codes.h"
#include "sampler/unwind.h"

/* `places` are those of the walk's frames. Returns the innermost node, or NO_INDEX if full. */
Index fold_stack(Store *store, ThreadIds thread, const Walk *walk, const Place *places, CFrames c);
