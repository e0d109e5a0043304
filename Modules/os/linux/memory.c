#include "os/linux/memory.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* struct iovec, with an address that is never used as a pointer here. */
typedef struct {
    Address start;
    size_t size;
} Span;

static bool
reader_works(const MemoryReader *reader)
{
    char copy;
    return memory_read(reader, &copy, reader->code_type, 1);
}

bool
memory_open(MemoryReader *reader, Target target, bool filtered)
{
    char path[32] = "/proc/self/mem";
    if (target.pid == 0) {
        target = (Target){getpid(), (Address)&PyCode_Type, (Address)&PyUnicode_Type};
    }
    else {
        (void)snprintf(path, sizeof path, "/proc/%d/mem", target.pid);
    }
    *reader = (MemoryReader){target.pid, target.code_type, target.text_type, .file = -1};
    if (!filtered && reader_works(reader)) {
        return true;
    }
    reader->file = open(path, O_RDONLY | O_CLOEXEC);
    if (reader->file >= 0 && reader_works(reader)) {
        return true;
    }
    int error = errno != 0 ? errno : ESRCH; /* the file of a process that has ended is empty */
    memory_close(reader);
    errno = error;
    return false;
}

void
memory_close(MemoryReader *reader)
{
    if (reader->file >= 0) {
        close(reader->file);
        reader->file = -1;
    }
}

bool
memory_read_all(const MemoryReader *reader, const Piece *pieces, size_t count)
{
    assert(count > 0 && count <= MOST_PIECES);
    if (reader->file >= 0) {
        for (const Piece *piece = pieces; piece < pieces + count; piece++) {
            if (pread(reader->file, piece->to, piece->size, (off_t)piece->from) !=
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
    return syscall(SYS_process_vm_readv, reader->pid, to, count, from, count, 0UL) == (long)size;
}
