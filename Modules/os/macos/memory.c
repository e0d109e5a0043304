/* os/memory.h for macOS. */
#include "os/memory.h"

#include <mach/mach.h>

/* The child of a fork has another task port, so the name is not kept. It needs no releasing. */
bool
memory_copy(const MemoryReader *reader, const Piece *pieces, size_t count)
{
    for (const Piece *piece = pieces; piece < pieces + count; piece++) {
        vm_size_t copied = 0;
        if (piece->size > 0 &&
            (vm_read_overwrite(mach_task_self(), piece->from, piece->size, (vm_address_t)piece->to,
                               &copied) != KERN_SUCCESS ||
             copied != piece->size)) {
            return false;
        }
    }
    return true;
}
