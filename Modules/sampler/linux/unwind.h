/* Unwinds a copy of a C stack into frames, each an address in a library. Names come at read-out. */
#pragma once

#include "sampler/linux/capture.h"
#include "sampler/rounds.h"

typedef struct Unwinder Unwinder;

Unwinder *unwinder_new(const Libdw *libdw, const MemoryReader *reader, bool hide_interpreter);
void unwinder_free(Unwinder *unwinder);

/* Lists the libraries, if need be. Only a stack copied after that can be unwound. */
bool unwinder_prepare(Unwinder *unwinder);

/* Goes no further than the frame that holds the address `limit`. */
CFrames unwind(Unwinder *unwinder, const CStack *stack, Address limit);
