/* Taking the Python stack of a thread that goes on running. Async-signal-safe. */
#pragma once

#include "sampler/collector.h"

enum {
    MOST_FRAMES = 2048,
    WINDOW_BELOW = 6144,
    WINDOW_ABOVE = 1024,
    PAGE = 4096
};

/* A stretch of memory, copied. */
typedef struct {
    Address start;
    size_t size;
} Window;

typedef struct {
    bool wants_anchors;
    CollectorWatch *collector; /* NULL for another process */

    FrameLayout frames[MOST_FRAMES]; /* innermost first */
    size_t depth;
    bool collecting;
    size_t collector_depth; /* if so, how many of the frames run inside the collection */
    bool too_deep;          /* there are more frames further out */
    bool grounded;          /* the frames reach as far down as they should */

    Window top, spill;
    bool callers_from_before;
    /* End to end: the top before, the pointer to the current frame, and the top after. */
    char copies[2 * (size_t)(WINDOW_BELOW + WINDOW_ABOVE) + sizeof(Address)];
    char spilled[PAGE + FRAME_SIZE_LIMIT];
} Walk;

/* Returns false if the thread changed its stack too much meanwhile. The frames' code objects have
 * yet to be checked. */
bool walk_stack(Walk *walk, const MemoryReader *reader, const ThreadLayout *thread);

/* The highest address on the C stack that has to do with these frames. */
Address walk_outermost_anchor(const Walk *walk);
