#include "peek.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* struct iovec, with an address that is never used as a pointer here. */
typedef struct {
    Address start;
    size_t size;
} Span;

static bool
peeker_works(const Peeker *peeker)
{
    char original = 1, copy = 0;
    return peek(peeker, &copy, (Address)&original, 1);
}

bool
peeker_open(Peeker *peeker)
{
    *peeker = (Peeker){.pid = getpid(), .file = -1};
    if (peeker_works(peeker)) {
        return true;
    }
    peeker->file = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
    if (peeker->file >= 0 && peeker_works(peeker)) {
        return true;
    }
    int error = errno;
    peeker_close(peeker);
    errno = error;
    return false;
}

void
peeker_close(Peeker *peeker)
{
    if (peeker->file >= 0) {
        close(peeker->file);
        peeker->file = -1;
    }
}

bool
peek_all(const Peeker *peeker, const Piece *pieces, size_t count)
{
    assert(count > 0 && count <= MOST_PIECES);
    if (peeker->file >= 0) {
        for (const Piece *piece = pieces; piece < pieces + count; piece++) {
            if (pread(peeker->file, piece->to, piece->size, (off_t)piece->from) !=
                (ssize_t)piece->size) {
                return false;
            }
        }
        return true;
    }
    Span to[count], from[count]; /* no larger, as a signal handler may be short of stack */
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        to[i] = (Span){(Address)pieces[i].to, pieces[i].size};
        from[i] = (Span){pieces[i].from, pieces[i].size};
        size += pieces[i].size;
    }
    return syscall(SYS_process_vm_readv, peeker->pid, to, count, from, count, 0UL) == (long)size;
}
