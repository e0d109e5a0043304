/* From a copy of a C stack to its frames, each an address in a library. Names come at read-out. */
#pragma once

#include "sampler/capture.h"
#include "sampler/libdw.h"

enum {
    MOST_C_FRAMES = 1024
};

typedef struct {
    const Blob *library;
    uint32_t address; /* as the library's file numbers them */
    bool hidden;
    Address top; /* on the stack: where its caller's frame begins */
} CFrame;

typedef struct Unwinder Unwinder;

Unwinder *unwinder_new(const Libdw *libdw, const MemoryReader *reader, bool hide_interpreter);
void unwinder_free(Unwinder *unwinder);

/* Lists the libraries, if need be. Only a stack copied after that can be unwound. */
bool unwinder_prepare(Unwinder *unwinder);

typedef struct {
    const CFrame *frames; /* innermost first; valid until the next unwinding */
    size_t depth;         /* 0 if the stack could not be unwound at all */
    bool put_off;         /* it could not now, but a later copy may be */
} CFrames;

/* Goes no further than the frame that holds the address `limit`. */
CFrames unwind(Unwinder *unwinder, const CStack *stack, Address limit);
