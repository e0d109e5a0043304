/* From frames to functions and lines.
 *
 * The sampler holds no reference to a code object, which may be freed at any time and its address
 * used again. So all that a report needs is copied at first sight, and at each later sight a few
 * bytes are read to see that it is still the same object. */
#pragma once

#include "os/memory.h"
#include "sampler/store.h"

enum {
    CACHED_CODES = 4096,
    MARKS = 2,
    MARK_SIZE = 32,
    LARGEST_BLOB = 1 << 20
};

/* The end of a name. On 3.11, which numbers no code objects, only the text tells two apart. */
typedef struct {
    Address address;
    size_t size;
    char text[MARK_SIZE];
} Mark;

typedef struct {
    Address address;
    CodeLayout layout;
    Mark marks[MARKS];
    Index function;
    uint32_t line; /* of the instruction that was last asked for */
    int64_t instruction;
} KnownCode;

/* All zeros is a valid start. */
typedef struct {
    KnownCode known[CACHED_CODES];
    uint64_t generation; /* of the store */
    union {
        Blob blob;
        char bytes[LARGEST_BLOB];
    } draft;
} Codes;

typedef struct {
    Index function; /* NO_INDEX if the store has no room for it */
    uint32_t line;
    bool started; /* if not, the frame is still being set up, and counts as its caller */
} Place;

/* A str, cut to the length that a name may have. None if there is none at that address. */
PyObject *codes_text_at(const MemoryReader *reader, Address address);

/* Fills in a place for each frame. Returns false if one of them makes no sense. */
bool codes_locate(Codes *codes, Store *store, const MemoryReader *reader, const FrameLayout *frames,
                  size_t count, Place *places);
