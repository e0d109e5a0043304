/* Reading memory that another thread may be changing or freeing.
 *
 * The kernel makes the copy, so a bad address is an error rather than a crash. What comes back may
 * still be anything, and has to be checked. Peeking is async-signal-safe. */
#ifndef FASTLSPROF_PEEK_H
#define FASTLSPROF_PEEK_H

#include "../compat_layout.h"

typedef struct {
    int pid;
    int file; /* /proc/self/mem, where a seccomp filter forbids process_vm_readv; else -1 */
} Peeker;

/* Returns false, with errno set, if neither way is open to the calling thread. */
bool peeker_open(Peeker *peeker);
void peeker_close(Peeker *peeker);

typedef struct {
    void *to;
    Address from;
    size_t size;
} Piece;

enum {
    MOST_PIECES = 96
};

/* Copies the pieces in order, as close together in time as it can. */
bool peek_all(const Peeker *peeker, const Piece *pieces, size_t count);

static inline bool
peek(const Peeker *peeker, void *to, Address from, size_t size)
{
    return peek_all(peeker, &(Piece){to, from, size}, 1);
}

#endif
