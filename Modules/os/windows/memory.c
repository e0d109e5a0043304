#include "os/memory.h"

#include <windows.h>

bool
memory_copy(const MemoryReader *reader, const Piece *pieces, size_t count)
{
    for (const Piece *piece = pieces; piece < pieces + count; piece++) {
        if (piece->size > 0 && !ReadProcessMemory(GetCurrentProcess(), (const void *)piece->from,
                                                  piece->to, piece->size, NULL)) {
            return false;
        }
    }
    return true;
}
