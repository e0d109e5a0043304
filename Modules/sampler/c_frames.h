/* The frames of compiled code that go between those of a Python stack. linux/ finds them. */
#pragma once

#include "compat/layout.h"
#include "sampler/store.h"

typedef struct {
    const Blob *library;
    uint32_t address; /* as the library's file numbers them */
    bool hidden;
    Address top; /* on the stack: where its caller's frame begins */
} CFrame;

typedef struct {
    const CFrame *frames; /* innermost first; valid until the next unwinding */
    size_t depth;         /* 0 if the stack could not be unwound at all */
    bool put_off;         /* it could not now, but a later copy may be */
} CFrames;
